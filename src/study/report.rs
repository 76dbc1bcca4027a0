//! `netfold report`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use netfold_launch::failure::{print, say, usage_error};
use netfold_study::Report;
use netfold_study::report::{OutputFile, page, read_json};
use netfold_study::sweep::{self, FigureOptions};

use crate::options::path_with_extension;

#[derive(clap::Args)]
pub struct Options {
    /// What --json or --report gave. The rows of all files from `bench` go into the same figures
    #[arg(required = true, value_name = "JSON")]
    studies: Vec<PathBuf>,
    /// Write them all as one page, and print nothing
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write the figure, and print nothing. Several figures go to NAME-1.svg, NAME-2.svg and so on
    #[arg(long, value_name = "FILE", value_parser = path_with_extension("svg"))]
    svg: Option<PathBuf>,
    #[command(flatten)]
    figure: FigureOptions,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let (mut reports, mut rows, mut has_unfit) = (Vec::new(), None::<Vec<_>>, false);
    for path in &options.studies {
        let json = read_json(path)?;
        has_unfit |= json["unfit"].get(0).is_some();
        match sweep::rows(&json) {
            Some(found) => rows.get_or_insert_default().extend(found),
            None => reports.push(Report::from_json(json, path)?),
        }
    }
    match rows {
        Some(rows) => {
            reports.insert(0, options.figure.report(rows)?);
            reports[0].warn(has_unfit.then(|| "some points are missing, as they did not fit the cards: see `unfit` in the JSON".into()));
        }
        None if options.figure == FigureOptions::default() => {}
        None => {
            return Err(usage_error(
                "--x, --y, --series and --log are for the JSON of `bench`",
            ));
        }
    }
    let html = OutputFile::open_optional("--html", options.html.as_deref())?;
    if let Some(file) = &html {
        file.check_not_input(&options.studies)
            .map_err(usage_error)?;
    }
    if let Some(path) = &options.svg {
        write_figures(&reports, path, html.as_ref(), &options.studies)?;
    }
    if let Some(file) = html {
        file.write(&page(&reports))?;
        return Ok(ExitCode::SUCCESS);
    }
    for report in &reports {
        report.warnings.iter().for_each(say);
    }
    if options.svg.is_some() {
        return Ok(ExitCode::SUCCESS);
    }
    print(Vec::from_iter(reports.iter().map(Report::to_string)).join("\n\n"))
}

fn write_figures(
    reports: &[Report],
    path: &Path,
    page: Option<&OutputFile>,
    inputs: &[PathBuf],
) -> Result<()> {
    let mut charts = Vec::new();
    for report in reports {
        let own = report.tables.iter().flat_map(|table| report.charts(table));
        charts.extend(own.map(|chart| (chart, &report.axes)));
    }
    if charts.is_empty() {
        return Err(usage_error("--svg: these results have no figure"));
    }
    for ((chart, axes), number) in charts.iter().zip(1..) {
        let mut name = path.with_extension("").into_os_string();
        name.push(format!("-{number}.svg"));
        let file = OutputFile::open(
            "--svg",
            if charts.len() > 1 {
                name.as_ref()
            } else {
                path
            },
        )?;
        OutputFile::check_distinct(page.into_iter().chain([&file]))?;
        file.check_not_input(inputs).map_err(usage_error)?;
        if charts.len() > 1 {
            say(format!("{}: {}", file.path().display(), chart.title).trim_end_matches(": "));
        }
        file.write(&chart.to_svg_with(axes).map_err(|cause| anyhow!(cause))?)?;
    }
    Ok(())
}
