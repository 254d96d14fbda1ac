//! A run's mistakes in words, and as annotations for GitHub Actions.

use std::path::Path;

use itertools::Itertools;

use super::prose::{Block, Prose};
use crate::evidence::mistake::Mistake;
use crate::util::{os, text};

/// How many are told; `report.json` has all.
const MAX_MISTAKES: usize = 30;

/// Such as `1 error, 2 warnings`.
pub fn tally(mistakes: &[Mistake]) -> String {
    let severities = mistakes.iter().map(|mistake| mistake.severity).dedup_with_count();
    severities.map(|(count, severity)| text::count(count, &severity.to_string())).join(", ")
}

pub fn section(mistakes: &[Mistake]) -> Prose {
    let mut prose = Prose::default();
    if !mistakes.is_empty() {
        prose.heading(format!("Mistakes: {}", tally(mistakes)));
    }
    for mistake in mistakes.iter().take(MAX_MISTAKES) {
        prose.add(Block::Subheading(mistake.title())).paragraph(text::sentence(&mistake.summary));
        prose
            .remark("What it leads to", &mistake.consequence)
            .remark("What to do", &mistake.correction);
    }
    let more = mistakes.len().checked_sub(MAX_MISTAKES).filter(|&more| more > 0);
    prose.paragraphs(more.map(|more| format!("report.json has {more} more.")));
    prose
}

/// The workflow command that marks a mistake's line, in a job whose checkout is `workspace`.
pub fn annotation(mistake: &Mistake, workspace: &Path) -> String {
    let message = |words: &str| text::printable(words).replace('%', "%25").replace('\n', "%0A");
    let property = |words: &str| message(words).replace(':', "%3A").replace(',', "%2C");
    let place = mistake.origin.source.as_ref().and_then(|source| source.rsplit_once(':')).map(
        |(file, line)| {
            // A compiler leaves `..` in a path, and Python may give one from the current directory.
            let file = std::fs::canonicalize(file).unwrap_or(file.into());
            let file = os::lossy(file.strip_prefix(workspace).unwrap_or(&file));
            format!("file={},line={},", property(&file), property(line))
        },
    );
    let title = property(&format!("h5repro: {}", mistake.rule));
    format!(
        "::{} {}title={title}::{}",
        mistake.severity,
        place.unwrap_or_default(),
        message(&text::sentence(&mistake.explained()))
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::Origin;
    use crate::evidence::mistake::Rule;

    #[test]
    fn a_name_stays_text_in_an_annotation() {
        let origin = Origin { source: Some("/nowhere/src/a,b:c.c:7".into()), ..Origin::default() };
        let mistake = Mistake::new(Rule::LeftOpen, "100%\n::error::\r".into(), vec![0], origin);
        let line = annotation(&mistake, "/nowhere".as_ref());
        let start = "::warning file=src/a%2Cb%3Ac.c,line=7,title=h5repro%3A left-open::100%25%0A::error::\\r. Each";
        assert!(line.starts_with(start), "{line}");
    }
}
