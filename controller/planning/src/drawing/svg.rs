//! A drawing as SVG: the hosts on a circle, and what joins them on rings within it.

use std::f64::consts::TAU;

use svg::Document;
use svg::node::element::{Marker, Path, Rectangle, Text};

use super::{COLOURS, Cable, Drawing, Label, UNUSED};

/// More shows little.
const MAX_DRAWN: usize = 400;
/// A character's width, a line's height, and the room between boxes.
const WIDTH: f64 = 8.5;
const LINE: f64 = 16.0;
const GAP: f64 = 60.0;

type Point = [f64; 2];

/// Half its width and half its height.
fn extent(Label { lines, .. }: &Label) -> Point {
    let longest = lines.iter().map(|line| line.chars().count()).max();
    [
        WIDTH * longest.unwrap_or(0) as f64,
        LINE * lines.len() as f64,
    ]
    .map(|side| side / 2.0 + 6.0)
}

/// Each box's centre, and the radius of all.
fn lay_out(drawing: &Drawing) -> (Vec<Point>, f64) {
    let heights = drawing.heights();
    let mut rings = vec![Vec::new(); heights.iter().max().map_or(0, |most| most + 1)];
    (0..heights.len()).for_each(|place| rings[heights[place]].push(place));
    // A ring is in the order of what lies outside it.
    let mut turns = vec![0.0; heights.len()];
    for ring in &mut rings {
        let mean = |&place: &usize| {
            let ends = drawing
                .cables
                .iter()
                .flat_map(|c| [c.ends, [c.ends[1], c.ends[0]]]);
            let outer = ends.filter(|&[near, far]| near == place && heights[far] < heights[place]);
            let outer = Vec::from_iter(outer.map(|[_, far]| turns[far]));
            (1e6 * outer.iter().sum::<f64>() / outer.len().max(1) as f64) as u64
        };
        ring.sort_by_cached_key(mean);
        for (index, &place) in ring.iter().enumerate() {
            turns[place] = (index as f64 + 0.5) / ring.len() as f64;
        }
    }
    let (mut centres, mut taken) = (vec![[0.0; 2]; heights.len()], 0.0_f64);
    for ring in rings.iter().rev() {
        let reach = ring
            .iter()
            .map(|&place| extent(&drawing.boxes[place]))
            .map(|[x, y]| x.hypot(y));
        let reach = reach.fold(0.0, f64::max);
        let radius = match ring.len() {
            1 if taken == 0.0 => 0.0,
            count => (taken + GAP + reach).max(count as f64 * (2.0 * reach + GAP / 2.0) / TAU),
        };
        for &place in ring {
            let (x, y) = (TAU * turns[place]).sin_cos();
            centres[place] = [radius * x, -radius * y];
        }
        taken = radius + reach;
    }
    (centres, taken + LINE)
}

/// From one box's edge to the other's, bent to its right so that no two arrows of a cable overlap.
fn curve([from, to]: [(Point, Point); 2], bend: f64) -> String {
    let [dx, dy] = [0, 1].map(|axis| to.0[axis] - from.0[axis]);
    let side = bend / dx.hypot(dy);
    let via = [
        from.0[0] + dx / 2.0 - dy * side,
        from.0[1] + dy / 2.0 + dx * side,
    ];
    let [[ax, ay], [bx, by]] = [from, to].map(|(centre, extent)| {
        let way = [0, 1].map(|axis| via[axis] - centre[axis]);
        let part = (extent[0] / way[0].abs()).min(extent[1] / way[1].abs());
        [0, 1].map(|axis| centre[axis] + part * way[axis])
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
    let area = |[x, y]: Point, [w, h]: Point| {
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
        .add(area([0.0; 2], [radius; 2]).set("fill", "white"));
    for (index, colour) in COLOURS.into_iter().enumerate() {
        let head = Marker::new()
            .set("id", format!("head{index}"))
            .set("orient", "auto");
        let head = head.set("overflow", "visible");
        page = page.add(
            head.add(
                Path::new()
                    .set("d", "M-5,-2 L0,0 L-5,2")
                    .set("fill", colour),
            ),
        );
    }
    for Cable { ends, leaving } in &drawing.cables {
        let [a, b] = ends.map(|end| (centres[end], extent(&drawing.boxes[end])));
        let line = |way, bend, colour| {
            Path::new()
                .set("d", curve(way, bend))
                .set("stroke", colour)
                .set("fill", "none")
        };
        if !leaving.as_flattened().contains(&true) {
            page = page.add(line([a, b], 0.0, UNUSED));
        }
        for (kind, (leaves, bend)) in leaving.iter().zip([10.0, 22.0]).enumerate() {
            for (way, _) in [[a, b], [b, a]]
                .into_iter()
                .zip(leaves)
                .filter(|way| *way.1)
            {
                let arrow = line(way, bend, COLOURS[kind]).set("stroke-width", 2);
                page = page.add(arrow.set("marker-end", format!("url(#head{kind})")));
            }
        }
    }
    for (label, [x, y]) in drawing.boxes.iter().zip(centres) {
        let frame = area([x, y], extent(label)).set("rx", if label.is_host { 14 } else { 0 });
        page = page.add(frame.set("fill", label.fill).set("stroke", "black"));
        for (index, line) in label.lines.iter().enumerate() {
            let baseline = y + LINE * (index as f64 + 0.8 - label.lines.len() as f64 / 2.0);
            page = page.add(
                Text::new(line)
                    .set("x", x.round())
                    .set("y", baseline.round()),
            );
        }
    }
    Ok(page.to_string())
}
