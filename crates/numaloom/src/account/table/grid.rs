//! Lays text out in columns and paragraphs, with its control characters escaped.

use anstyle::Style;

use super::FAINT;
use crate::output::printable;

const INDENT: &str = "  ";
const GAP: usize = 3;
const PARAGRAPH_WIDTH: usize = 100;

pub(super) struct Row {
    style: Style,
    cells: Vec<String>,
    remark: String,
}

impl Row {
    pub(super) fn new(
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
    pub(super) fn remark(mut self, remark: impl AsRef<str>) -> Self {
        self.remark = printable(remark.as_ref());
        self
    }
}

pub(super) fn align(rows: &[Row]) -> String {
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
pub(super) fn wrap(text: &str) -> String {
    let mut paragraph = format!("{INDENT}*");
    let mut column = paragraph.len();
    for word in printable(text).split(' ') {
        let length = word.chars().count() + 1;
        if column + length > PARAGRAPH_WIDTH {
            paragraph += &format!("\n{INDENT} ");
            column = INDENT.len() + 1;
        }
        paragraph += &format!(" {word}");
        column += length;
    }
    paragraph + "\n"
}
