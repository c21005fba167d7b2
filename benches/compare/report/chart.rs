//! Draws ratios as horizontal bars, in SVG.
//!
//! There is no background, and every colour is a middle tone, so that it reads on light and dark.

pub struct Bar {
    pub label: String,
    pub ratio: f64,
}

const WIDTH: f64 = 720.0;
/// Where the bars start, and the length of the longest.
const LEFT: f64 = 300.0;
const LONGEST: f64 = 360.0;
const LINE: f64 = 24.0;
const TEXT: &str = "#757d87";
const AHEAD: &str = "#2f81f7";
const BEHIND: &str = "#e5534b";

/// Each group has a heading.
pub fn draw(groups: &[(String, Vec<Bar>)]) -> String {
    let bars = groups.iter().flat_map(|(_, bars)| bars);
    let scale = LONGEST / bars.map(|bar| bar.ratio).fold(2.0, f64::max);
    let (par, mut y, mut shapes) = (LEFT + scale, 0.0, Vec::new());
    for (heading, bars) in groups {
        y += LINE;
        shapes.push(text(8.0, y, r#"font-weight="bold""#, heading));
        let top = y + 8.0;
        for Bar { label, ratio } in bars {
            y += LINE;
            let (length, colour) = (ratio * scale, if *ratio < 1.0 { BEHIND } else { AHEAD });
            shapes.extend([
                text(LEFT - 8.0, y, r#"text-anchor="end""#, label),
                format!(
                    r#"<rect x="{LEFT}" y="{}" width="{length:.1}" height="16" fill="{colour}"/>"#,
                    y - 13.0
                ),
                text(
                    par.max(LEFT + length) + 6.0,
                    y,
                    r#"font-weight="bold""#,
                    &format!("{ratio:.2}x"),
                ),
            ]);
        }
        y += 8.0;
        shapes.push(format!(
            r#"<path d="M{par:.1} {top}V{y}" stroke="{TEXT}" stroke-width="2"/>"#
        ));
    }
    shapes.push(text(
        par,
        y + 16.0,
        r#"text-anchor="middle""#,
        "1x: the better peer",
    ));
    let (height, shapes) = (y + LINE, shapes.join("\n"));
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="14" fill="{TEXT}">
{shapes}
</svg>
"#
    )
}

fn text(x: f64, y: f64, style: &str, words: &str) -> String {
    let words = words.replace('&', "&amp;").replace('<', "&lt;");
    format!(r#"<text x="{x:.1}" y="{y}" {style}>{words}</text>"#)
}
