//! The cold starts as bars: a row of panels for each size, and a column for each figure.

use std::collections::BTreeMap;

use super::results::{Cold, Measured, Results, Runner, grouped, rounded};

const LABEL_WIDTH: f64 = 160.0;
const PANEL_WIDTH: f64 = 230.0;
/// What is left of a panel holds the figure of its longest bar.
const LONGEST_BAR: f64 = 160.0;
const ROW: f64 = 22.0;
const MARGIN: f64 = 16.0;

struct Panel {
    title: &'static str,
    unit: &'static str,
    figure: fn(&Cold) -> f64,
}

const PANELS: [Panel; 3] = [
    Panel { title: "Time to initialise", unit: "s", figure: |cold| cold.seconds },
    Panel { title: "Controller's CPU", unit: "s", figure: |cold| cold.cpu_seconds },
    Panel { title: "Peak memory", unit: "MiB", figure: |cold| cold.peak_mib },
];

pub fn svg(results: &Results) -> String {
    let mut sizes: BTreeMap<usize, Vec<(Runner, &Measured)>> = BTreeMap::new();
    for (case, measured) in results.iter().filter(|(case, _)| case.others == 0) {
        sizes.entry(case.nodes).or_default().push((case.runner, measured));
    }
    let (mut body, mut top) = (String::new(), MARGIN);
    for (nodes, rows) in sizes {
        body += &text(MARGIN, top, &format!("{} Nodes", grouped(nodes)), true);
        for (row, (runner, _)) in (1..).zip(&rows) {
            body += &text(MARGIN, top + ROW * f64::from(row), &runner.to_string(), false);
        }
        for (column, panel) in (0..).zip(&PANELS) {
            body += &panel.draw(MARGIN + LABEL_WIDTH + PANEL_WIDTH * f64::from(column), top, &rows);
        }
        top += ROW * (rows.len() + 1) as f64 + MARGIN;
    }
    let width = MARGIN + LABEL_WIDTH + PANEL_WIDTH * PANELS.len() as f64;
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{top}\" viewBox=\"0 0 {width} {top}\" \
         font-family=\"system-ui, sans-serif\" font-size=\"13\" fill=\"#1f2328\" role=\"img\">\n\
         <title>Time, CPU and memory of a cold start. Shorter is better</title>\n\
         <rect width=\"100%\" height=\"100%\" rx=\"6\" fill=\"#ffffff\"/>\n{body}</svg>\n"
    )
}

impl Panel {
    fn draw(&self, left: f64, top: f64, rows: &[(Runner, &Measured)]) -> String {
        let largest = rows.iter().map(|(_, measured)| measured.median(self.figure)).fold(0.0, f64::max);
        let mut drawing = text(left, top, self.title, true);
        for (row, &(runner, measured)) in (1..).zip(rows) {
            let figure = measured.median(self.figure);
            // The limit has no controller to use CPU or memory.
            if figure > 0.0 {
                let (top, length) = (top + ROW * f64::from(row), (LONGEST_BAR * figure / largest).max(1.0));
                let (y, colour) = (top + 3.0, colour(runner));
                drawing +=
                    &format!("<rect x=\"{left}\" y=\"{y}\" width=\"{length:.1}\" height=\"15\" fill=\"{colour}\"/>\n");
                drawing += &text(left + length + 6.0, top, &format!("{} {}", rounded(figure), self.unit), false);
            }
        }
        drawing
    }
}

fn colour(runner: Runner) -> &'static str {
    match runner {
        Runner::Limit => "#8c959f",
        Runner::Mooring(_) => "#0969da",
        Runner::PeerTuned | Runner::PeerDefaults => "#d4812a",
    }
}

fn text(left: f64, top: f64, content: &str, is_bold: bool) -> String {
    let weight = if is_bold { " font-weight=\"600\"" } else { "" };
    format!("<text x=\"{left:.1}\" y=\"{}\"{weight}>{content}</text>\n", top + 15.0)
}
