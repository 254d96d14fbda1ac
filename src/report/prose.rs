//! Words in blocks, to be written for a terminal, as Markdown or as HTML. A block holds plain text,
//! and each writer escapes it; so whatever a rank has printed stays text.

use itertools::Itertools;
use serde::Serialize;

use crate::util::text;

const WIDTH: usize = 100;
/// GitHub shows no job summary of over 1 MiB.
const MAX_MARKDOWN: usize = 1_000_000;

#[derive(Clone, Default, Serialize)]
pub struct Prose(pub Vec<Block>);

#[derive(Clone, Serialize)]
#[serde(tag = "kind", content = "of", rename_all = "snake_case")]
pub enum Block {
    /// The answer.
    Title(String),
    Heading(String),
    Subheading(String),
    Paragraph(String),
    /// A paragraph with a label ahead of it.
    Remark(String, String),
    /// The same, for a path or a command, which is never wrapped.
    Field(String, String),
    /// Lines that are kept as they are, with the name of their language.
    Listing(&'static str, String),
    List(Vec<String>),
    Table(Vec<String>, Vec<Vec<String>>),
    /// What is shown only on demand, and not at all in a terminal.
    Fold(String, Prose),
}

impl Prose {
    pub fn titled(title: impl Into<String>) -> Self {
        Self(vec![Block::Title(title.into())])
    }

    pub fn add(&mut self, block: Block) -> &mut Self {
        self.0.push(block);
        self
    }

    pub fn append(&mut self, more: Self) -> &mut Self {
        self.0.extend(more.0);
        self
    }

    pub fn heading(&mut self, words: impl Into<String>) -> &mut Self {
        self.add(Block::Heading(words.into()))
    }

    pub fn paragraph(&mut self, words: impl Into<String>) -> &mut Self {
        self.add(Block::Paragraph(words.into()))
    }

    pub fn paragraphs(&mut self, all: impl IntoIterator<Item = impl Into<String>>) -> &mut Self {
        self.append(Self(all.into_iter().map(|words| Block::Paragraph(words.into())).collect()))
    }

    /// Lines after the first are taken for quoted output.
    pub fn remark(&mut self, label: impl Into<String>, words: &str) -> &mut Self {
        match words.split_once('\n') {
            Some(_) => self.add(Block::Remark(label.into(), String::new())).listing(words),
            None => self.add(Block::Remark(label.into(), words.into())),
        }
    }

    pub fn notes(&mut self, notes: &[String]) -> &mut Self {
        notes.iter().fold(self, |prose, note| prose.remark("Note", note))
    }

    pub fn field(&mut self, label: &str, value: impl Into<String>) -> &mut Self {
        self.add(Block::Field(label.into(), value.into()))
    }

    pub fn listing(&mut self, lines: &str) -> &mut Self {
        self.code("text", lines)
    }

    pub fn code(&mut self, language: &'static str, lines: &str) -> &mut Self {
        self.add(Block::Listing(language, lines.trim_end().into()))
    }

    pub fn list(&mut self, items: impl IntoIterator<Item = String>) -> &mut Self {
        let items = items.into_iter().collect_vec();
        if items.is_empty() { self } else { self.add(Block::List(items)) }
    }

    pub fn table(
        &mut self,
        head: impl IntoIterator<Item = impl Into<String>>,
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> &mut Self {
        self.add(Block::Table(head.into_iter().map_into().collect(), rows.into_iter().collect()))
    }

    pub fn fold(&mut self, title: impl Into<String>, inner: Self) -> &mut Self {
        self.add(Block::Fold(title.into(), inner))
    }

    pub fn title(&self) -> &str {
        match self.0.first() {
            Some(Block::Title(title)) => title,
            _ => "",
        }
    }

    /// Cuts every text in it to this length.
    pub fn clipped(mut self, limit: usize) -> Self {
        let clip = |words: &mut String| *words = text::clipped(words, limit);
        for block in &mut self.0 {
            match block {
                Block::Title(words)
                | Block::Heading(words)
                | Block::Subheading(words)
                | Block::Paragraph(words)
                | Block::Remark(_, words)
                | Block::Field(_, words)
                | Block::Listing(_, words) => clip(words),
                Block::List(items) => items.iter_mut().for_each(clip),
                Block::Table(_, rows) => rows.iter_mut().flatten().for_each(clip),
                Block::Fold(_, inner) => *inner = std::mem::take(inner).clipped(limit),
            }
        }
        self
    }

    /// The words as plain text, for a terminal.
    pub fn text(&self) -> String {
        let options = textwrap::Options::new(WIDTH)
            .break_words(false)
            .word_splitter(textwrap::WordSplitter::NoHyphenation);
        let paragraph = |words: &str| textwrap::fill(words.trim_end(), &options) + "\n\n";
        let blocks = self.0.iter().map(|block| match block {
            Block::Title(words) | Block::Paragraph(words) => paragraph(words),
            Block::Heading(words) | Block::Subheading(words) => format!("## {words}\n\n"),
            Block::Remark(label, words) => paragraph(&format!("{label}: {words}")),
            Block::Field(label, value) => format!("{:6} {value}\n", format!("{label}:")),
            Block::Listing(_, lines) => textwrap::indent(lines, "    ") + "\n\n",
            Block::List(items) => list(items, |item| item.replace('\n', "\n  ")) + "\n",
            Block::Table(head, rows) => table(head, rows, |cell| cell.replace('\n', " ")) + "\n",
            Block::Fold(..) => String::new(),
        });
        text::printable(blocks.collect::<String>().trim_end()) + "\n"
    }

    /// The words as Markdown, as GitHub and GitLab read it.
    pub fn markdown(&self) -> String {
        let mut page = String::new();
        for block in self.0.iter().map(Block::markdown) {
            let fits = page.len() + block.len() < MAX_MARKDOWN;
            page += if fits { &block } else { "(Too long to show; see report.json.)\n" };
            page.push('\n');
        }
        page.trim_end().to_owned() + "\n"
    }
}

impl Block {
    fn markdown(&self) -> String {
        match self {
            Self::Title(words) => format!("# {}\n", escape(words)),
            Self::Heading(words) => format!("## {}\n", escape(words)),
            Self::Subheading(words) => format!("### {}\n", escape(words)),
            Self::Paragraph(words) => escape(words) + "\n",
            Self::Remark(label, words) => {
                format!("**{}:** {}", escape(label), escape(words)).trim_end().to_owned() + "\n"
            }
            Self::Field(label, value) => {
                let (fence, value) = (fence(value, 1), text::printable(&value.replace('\n', " ")));
                format!("**{label}:** {fence} {value} {fence}\n")
            }
            Self::Listing(language, lines) => {
                format!("{0}{language}\n{1}\n{0}\n", fence(lines, 3), text::printable(lines))
            }
            Self::List(items) => list(items, |item| item.lines().map(escape).join("\\\n  ")),
            Self::Table(head, rows) => table(head, rows, escape),
            Self::Fold(title, inner) => {
                let title = escape_html(&text::printable(&title.replace('\n', " ")));
                format!("<details><summary>{title}</summary>\n\n{}\n</details>\n", inner.markdown())
            }
        }
    }
}

fn list(items: &[String], show: impl Fn(&str) -> String) -> String {
    items.iter().map(|item| format!("- {}\n", show(item))).collect()
}

/// A table that reads well as it is, and is Markdown too.
fn table(head: &[String], rows: &[Vec<String>], show: impl Fn(&str) -> String) -> String {
    const MAX_PADDING: usize = 60;
    let cells = |row: &[String]| row.iter().map(|cell| show(cell)).collect_vec();
    let rows = [cells(head)].into_iter().chain(rows.iter().map(|row| cells(row))).collect_vec();
    let width = |column| {
        rows.iter().filter_map(|row| row.get(column)).map(|c: &String| c.chars().count()).max()
    };
    let widths =
        (0..head.len()).map(|at| width(at).unwrap_or(0).clamp(1, MAX_PADDING)).collect_vec();
    let rule = widths.iter().map(|&width| "-".repeat(width)).collect();
    let line = |row: &Vec<String>| {
        let mut cells = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}"));
        format!("| {} |\n", cells.join(" | "))
    };
    rows[..1].iter().chain([&rule]).chain(&rows[1..]).map(line).collect()
}

/// Text that stays text, on one line.
fn escape(words: &str) -> String {
    let words = text::printable(words.replace(['\n', '\t'], " ").trim()).chars().collect_vec();
    let digits = words.iter().take_while(|c| c.is_ascii_digit()).count();
    let mut escaped = String::new();
    for (at, &c) in words.iter().enumerate() {
        let [is_after_word, is_before_word] = [at.wrapping_sub(1), at + 1]
            .map(|at| words.get(at).is_some_and(|c| c.is_alphanumeric()));
        let is_markup = match c {
            // Inside a word, as in MPI_File_sync, it is only an underscore.
            '_' => !(is_after_word && is_before_word),
            '>' | '-' | '+' | '=' => at == 0,
            '.' | ')' => at > 0 && at == digits && !is_before_word,
            c => "\\`*[]<|#&~$".contains(c),
        };
        escaped.extend(is_markup.then_some('\\').into_iter().chain([c]));
        // No backslash stops @name from summoning someone to an issue, but a word joiner does.
        if c == '@' && !is_after_word {
            escaped += "&#8288;";
        }
    }
    escaped
}

/// Backticks, more than any run of them in `content`.
fn fence(content: &str, least: usize) -> String {
    let longest = content.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

/// Escapes words for HTML: as text, or as an attribute in double quotes.
pub fn escape_html(words: &str) -> String {
    words.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
