//! Puts data, styles and scripts into one HTML file.
//!
//! Users' text travels only inside the JSON, where `<` is escaped, and the scripts put it on the
//! page as text nodes. The page's policy forbids every request, so it cannot reach a network.

use serde::Serialize;

pub(super) const ADVICE: &str = include_str!("page/advice.js");
pub(super) const MODEL: &str = include_str!("page/model.js");
pub(super) const TIMELINE: &str =
    concat!(include_str!("page/gantt.js"), include_str!("page/timeline.js"));

pub(super) fn assemble(data: &impl Serialize, script: &str) -> String {
    let json = serde_json::to_string(data).expect("a page's data has text keys");
    format!(
        include_str!("page/page.html"),
        version = env!("CARGO_PKG_VERSION"),
        licence = include_str!("uplot/LICENSE"),
        library_style = include_str!("uplot/uPlot.min.css"),
        library = include_str!("uplot/uPlot.iife.min.js"),
        style = include_str!("page/style.css"),
        widgets = include_str!("page/widgets.js"),
        data = json.replace('<', "\\u003c"),
        script = script,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_can_end_its_script_element() {
        let name = "</script><b><!--<script>";
        let page = assemble(&name, "");
        let (_, data) = page.split_once(r#"id="data">"#).unwrap();
        let (data, _) = data.split_once('<').unwrap();
        assert_eq!(serde_json::from_str::<String>(data).unwrap(), name);
    }
}
