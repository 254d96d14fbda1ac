//! The formats of a report.

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumMessage, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    /// The summary for a terminal
    Text,
    #[strum(serialize = "markdown", serialize = "md")]
    Markdown,
    Html,
    Json,
    /// XML, for `run`, `test` and `matrix`
    Junit,
}

impl Format {
    /// Those that a run directory has.
    pub const SAVED: [Self; 3] = [Self::Json, Self::Markdown, Self::Html];

    pub fn extension(self) -> &'static str {
        match self {
            Self::Text => "txt",
            Self::Markdown => "md",
            Self::Html => "html",
            Self::Json => "json",
            Self::Junit => "xml",
        }
    }

    pub fn file(self) -> String {
        format!("report.{}", self.extension())
    }

    /// Whether a file that starts like this is one of h5repro's reports in this format.
    pub fn has_made(self, start: &str) -> bool {
        match self {
            Self::Html => start.contains(r#"<meta name="generator" content="h5repro">"#),
            Self::Junit => start.contains(r#"<testsuites name="h5repro""#),
            Self::Text | Self::Markdown | Self::Json => false,
        }
    }
}
