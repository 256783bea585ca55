//! Formats command output as a text table or as JSON.

use weir_core::domain::text::escape_text;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum OutputFormat {
    Text,
    Json,
}

impl OutputFormat {
    pub fn render(self, value: &impl serde::Serialize, render_text: impl FnOnce() -> String) -> anyhow::Result<String> {
        Ok(match self {
            Self::Text => render_text(),
            Self::Json => serde_json::to_string_pretty(value)? + "\n",
        })
    }
}

/// Formats `rows` as aligned columns, as kubectl does.
pub fn format_table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows = rows.into_iter().map(|row| row.map(|cell| escape_text(&cell)));
    let rows: Vec<[String; N]> = [header.map(str::to_owned)].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let format_row = |row: &[String; N]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}   ")).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(format_row).collect()
}
