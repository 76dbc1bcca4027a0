//! A drawing as SVG: the hosts on a circle, and what joins them on rings within it.

use std::f64::consts::TAU;

use svg::Document;
use svg::node::element::{Marker, Path, Rectangle, Text};

use super::{COLOURS, Cable, Drawing, Label, UNUSED};

/// A drawing with more boxes than this is unreadable.
const MAX_DRAWN: usize = 400;
/// A character's width, a line's height, and the gap between boxes.
const CHAR_WIDTH: f64 = 8.5;
const LINE_HEIGHT: f64 = 16.0;
const GAP: f64 = 60.0;

type Point = [f64; 2];

/// Half the width and half the height of a label's box.
fn extent(Label { lines, .. }: &Label) -> Point {
    let longest = lines.iter().map(|line| line.chars().count()).max();
    [
        CHAR_WIDTH * longest.unwrap_or(0) as f64,
        LINE_HEIGHT * lines.len() as f64,
    ]
    .map(|side| side / 2.0 + 6.0)
}

/// Each box's centre, and the radius of the whole drawing.
fn lay_out(drawing: &Drawing) -> (Vec<Point>, f64) {
    let heights = drawing.heights();
    let mut rings = vec![Vec::new(); heights.iter().max().map_or(0, |max| max + 1)];
    (0..heights.len()).for_each(|node| rings[heights[node]].push(node));
    // Sort each ring by the mean angle of each box's neighbours on the outer rings.
    let mut turns = vec![0.0; heights.len()];
    for ring in &mut rings {
        let mean = |&node: &usize| {
            let cables = drawing.cables.iter();
            let ends = cables.flat_map(|c| [c.ends, [c.ends[1], c.ends[0]]]);
            let outer = ends.filter(|&[near, far]| near == node && heights[far] < heights[node]);
            let outer = Vec::from_iter(outer.map(|[_, far]| turns[far]));
            (1e6 * outer.iter().sum::<f64>() / outer.len().max(1) as f64) as u64
        };
        ring.sort_by_cached_key(mean);
        for (index, &node) in ring.iter().enumerate() {
            turns[node] = (index as f64 + 0.5) / ring.len() as f64;
        }
    }
    let (mut centres, mut outer) = (vec![[0.0; 2]; heights.len()], 0.0_f64);
    for ring in rings.iter().rev() {
        let extents = ring.iter().map(|&node| extent(&drawing.boxes[node]));
        let box_radius = extents.map(|[x, y]| x.hypot(y)).fold(0.0, f64::max);
        let radius = match ring.len() {
            1 if outer == 0.0 => 0.0,
            count => {
                (outer + GAP + box_radius).max(count as f64 * (2.0 * box_radius + GAP / 2.0) / TAU)
            }
        };
        for &node in ring {
            let (x, y) = (TAU * turns[node]).sin_cos();
            centres[node] = [radius * x, -radius * y];
        }
        outer = radius + box_radius;
    }
    (centres, outer + LINE_HEIGHT)
}

/// An SVG path from one box's edge to the other's, bent to the right so that no two arrows of a cable overlap.
fn curve([from, to]: [(Point, Point); 2], bend: f64) -> String {
    let [dx, dy] = [0, 1].map(|axis| to.0[axis] - from.0[axis]);
    let side = bend / dx.hypot(dy);
    let via = [
        from.0[0] + dx / 2.0 - dy * side,
        from.0[1] + dy / 2.0 + dx * side,
    ];
    let [[ax, ay], [bx, by]] = [from, to].map(|(centre, extent)| {
        let direction = [0, 1].map(|axis| via[axis] - centre[axis]);
        let part = (extent[0] / direction[0].abs()).min(extent[1] / direction[1].abs());
        [0, 1].map(|axis| centre[axis] + part * direction[axis])
    });
    format!(
        "M{ax:.1},{ay:.1} Q{:.1},{:.1} {bx:.1},{by:.1}",
        via[0], via[1]
    )
}

pub fn to_svg(drawing: &Drawing) -> Result<String, String> {
    if drawing.boxes.len() > MAX_DRAWN {
        return Err(format!(
            "--svg draws at most {MAX_DRAWN} hosts, cards and switches: give --dot, for Graphviz"
        ));
    }
    let (centres, radius) = lay_out(drawing);
    let rectangle = |[x, y]: Point, [w, h]: Point| {
        let corner = Rectangle::new()
            .set("x", (x - w).round())
            .set("y", (y - h).round());
        corner
            .set("width", (2.0 * w).round())
            .set("height", (2.0 * h).round())
    };
    let (corner, side) = (-radius.round(), 2.0 * radius.round());
    let mut page = (Document::new().set("viewBox", (corner, corner, side, side)))
        .set("width", side)
        .set("style", "font: 14px monospace; text-anchor: middle")
        .add(rectangle([0.0; 2], [radius; 2]).set("fill", "white"));
    for (index, colour) in COLOURS.into_iter().enumerate() {
        let head = Path::new().set("d", "M-5,-2 L0,0 L-5,2");
        let marker = Marker::new()
            .set("id", format!("head{index}"))
            .set("orient", "auto")
            .set("overflow", "visible");
        page = page.add(marker.add(head.set("fill", colour)));
    }
    for Cable { ends, leaving } in &drawing.cables {
        let [a, b] = ends.map(|end| (centres[end], extent(&drawing.boxes[end])));
        let line = |direction, bend, colour| {
            Path::new()
                .set("d", curve(direction, bend))
                .set("stroke", colour)
                .set("fill", "none")
        };
        if !leaving.as_flattened().contains(&true) {
            page = page.add(line([a, b], 0.0, UNUSED));
        }
        for (kind, (leaves, bend)) in leaving.iter().zip([10.0, 22.0]).enumerate() {
            let directions = [[a, b], [b, a]].into_iter().zip(leaves);
            for (direction, _) in directions.filter(|direction| *direction.1) {
                let arrow = line(direction, bend, COLOURS[kind]).set("stroke-width", 2);
                page = page.add(arrow.set("marker-end", format!("url(#head{kind})")));
            }
        }
    }
    for (label, [x, y]) in drawing.boxes.iter().zip(centres) {
        let frame = rectangle([x, y], extent(label)).set("rx", if label.is_host { 14 } else { 0 });
        page = page.add(frame.set("fill", label.fill).set("stroke", "black"));
        for (index, line) in label.lines.iter().enumerate() {
            let baseline = y + LINE_HEIGHT * (index as f64 + 0.8 - label.lines.len() as f64 / 2.0);
            let text =
                Text::new(line.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")).set("x", x.round());
            page = page.add(text.set("y", baseline.round()));
        }
    }
    Ok(page.to_string())
}
