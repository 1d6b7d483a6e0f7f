//! Lines, drawn as a tree.

use super::FAINT;

pub(crate) struct Tree {
    pub(crate) line: String,
    pub(crate) branches: Vec<Tree>,
}

impl Tree {
    pub(crate) fn new(line: String, branches: Vec<Self>) -> Self {
        Self { line, branches }
    }

    pub(crate) fn leaf(line: String) -> Self {
        Self::new(line, Vec::new())
    }

    pub(crate) fn draw(&self) -> String {
        let mut drawing = format!("{}\n", self.line);
        self.draw_branches("", &mut drawing);
        drawing
    }

    fn draw_branches(&self, indent: &str, drawing: &mut String) {
        for (index, branch) in self.branches.iter().enumerate() {
            let is_last = index + 1 == self.branches.len();
            let (twig, below) = if is_last {
                ("└─ ", "   ")
            } else {
                ("├─ ", "│  ")
            };
            drawing.push_str(&format!("{FAINT}{indent}{twig}{FAINT:#}{}\n", branch.line));
            branch.draw_branches(&format!("{indent}{below}"), drawing);
        }
    }
}
