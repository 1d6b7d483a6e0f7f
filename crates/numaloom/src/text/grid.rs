//! Lays text out in columns and paragraphs, with its control characters escaped.

use anstyle::Style;

use super::{FAINT, PLAIN};
use crate::output::printable;

const INDENT: &str = "  ";
const GAP: usize = 3;
const PARAGRAPH_WIDTH: usize = 100;

pub(crate) struct Row {
    style: Style,
    cells: Vec<String>,
    remark: String,
}

impl Row {
    pub(crate) fn new(
        style: Style,
        label: &str,
        cells: impl IntoIterator<Item: AsRef<str>>,
    ) -> Self {
        let rest = cells.into_iter().map(|cell| printable(cell.as_ref()));
        Self {
            style,
            cells: [printable(label)].into_iter().chain(rest).collect(),
            remark: String::new(),
        }
    }

    /// Adds faint text after the last column.
    pub(crate) fn remark(mut self, remark: impl AsRef<str>) -> Self {
        self.remark = printable(remark.as_ref());
        self
    }
}

pub(crate) fn align(rows: &[Row]) -> String {
    let mut widths = Vec::new();
    for row in rows {
        widths.resize(widths.len().max(row.cells.len()), 0);
        for (width, cell) in widths.iter_mut().zip(&row.cells) {
            *width = cell.chars().count().max(*width);
        }
    }
    let line = |Row {
                    style,
                    cells,
                    remark,
                }: &Row| {
        let pad = |(cell, width): (&String, &usize)| {
            cell.clone() + &" ".repeat(width + GAP - cell.chars().count())
        };
        let cells: String = cells.iter().zip(&widths).map(pad).collect();
        match remark.as_str() {
            "" => format!("{INDENT}{style}{}{style:#}\n", cells.trim_end()),
            _ => format!("{INDENT}{style}{cells}{style:#}{FAINT}{remark}{FAINT:#}\n"),
        }
    };
    rows.iter().map(line).collect()
}

/// A paragraph with a bullet.
pub(crate) fn wrap(text: &str) -> String {
    paragraph(PLAIN, &format!("{INDENT}* "), text)
}

/// Lines of `text`, the first after `lead` and the others under it.
pub(crate) fn paragraph(style: Style, lead: &str, text: &str) -> String {
    let margin = lead.chars().count();
    let mut paragraph = format!("{style}{lead}");
    let mut column = margin;
    let text = printable(text);
    // A short remark at the end stays in one piece.
    let is_remark = |start: &usize| text.ends_with(')') && text.len() - start < PARAGRAPH_WIDTH / 2;
    let (words, remark) = text.split_at(text.rfind(" (").filter(is_remark).unwrap_or(text.len()));
    for word in words.split(' ').chain(remark.strip_prefix(' ')) {
        let length = word.chars().count();
        if column > margin && column + 1 + length > PARAGRAPH_WIDTH {
            paragraph += &format!("\n{:margin$}", "");
            column = margin;
        } else if column > margin {
            paragraph.push(' ');
            column += 1;
        }
        paragraph += word;
        column += length;
    }
    format!("{paragraph}{style:#}\n")
}

/// The columns that styled text takes.
pub(crate) fn width(styled: &str) -> usize {
    (anstream::adapter::strip_str(styled).map(|part| part.chars().count())).sum()
}

pub(crate) fn pad(styled: &str, columns: usize) -> String {
    styled.to_owned() + &" ".repeat(columns.saturating_sub(width(styled)))
}
