//! Turns a scenario's text into C in which it can only ever be text.

/// The words that a variable of a scenario can't be called in C: keywords, the lower-case macros of
/// the headers, and the names that exported functions use.
const RESERVED: &str = "\
    alignas alignof asm auto bool break case char const constexpr continue default do double else enum \
    extern false float for goto if inline int long nullptr register restrict return short signed sizeof \
    static struct switch true typedef typeof union unsigned void volatile while \
    errno i386 linux stderr stdin stdout unix \
    abort another argc argv attribute block check damaged dataset dcpl exit failures fapl fcpl file fprintf gcpl \
    group handle hyperslab joined label lcpl main other path points remove symlink slab snprintf space succeeded verified verify verifying world";

/// A scenario's name for a loop variable or a value. Exported C and its headers put a `_` or a
/// capital in all names of their own but the reserved ones, and start none with `my_`.
pub fn variable(name: &str) -> String {
    let is_plain = name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit());
    if is_plain && !RESERVED.split(' ').any(|word| word == name) {
        name.into()
    } else {
        format!("my_{name}")
    }
}

/// Any text as the end of an identifier or of a file name. Different texts may give the same.
pub fn word(text: &str, gap: char) -> String {
    text.chars().take(40).map(|c| if c.is_ascii_alphanumeric() { c } else { gap }).collect()
}

/// A string literal.
pub fn literal(text: &str) -> String {
    let mut literal = String::from('"');
    for c in text.chars() {
        match c {
            // Two question marks can start a trigraph.
            '"' | '\\' | '?' => literal.extend(['\\', c]),
            ' '..='~' => literal.push(c),
            _ => literal += &octal(c),
        }
    }
    literal + "\""
}

/// A character as octal escapes, which C and printf(1) both read.
fn octal(c: char) -> String {
    c.to_string().bytes().map(|byte| format!("\\{byte:03o}")).collect()
}

/// The pairs of characters that mean something inside a comment.
const LIVE_PAIRS: [[char; 2]; 3] = [['*', '/'], ['/', '*'], ['?', '?']];

/// Puts `wedge` into each pair that would end a comment or draw a warning there.
fn defuse(text: impl Iterator<Item = char>, wedge: &str) -> String {
    let mut defused = String::new();
    for c in text {
        if LIVE_PAIRS.iter().any(|&[first, second]| c == second && defused.ends_with(first)) {
            defused += wedge;
        }
        defused.push(c);
    }
    defused
}

/// Whether a character can make a line look different from what it compiles to.
fn is_invisible(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line of a block comment.
pub fn comment(line: &str) -> String {
    let visible = line.chars().map(|c| if is_invisible(c) { ' ' } else { c });
    defuse(visible, " ").trim_end_matches([' ', '\\']).into()
}

/// One word of a shell command that stands in a comment.
pub fn shell_word(word: &str) -> String {
    if crate::util::text::is_plain_word(word) {
        return word.into();
    }
    let visible = |c: char| match c {
        '\'' => "'\\''".into(),
        c if is_invisible(c) => format!("'\"$(printf '{}')\"'", octal(c)),
        c => c.to_string(),
    };
    format!("'{}'", defuse(word.chars().map(visible).collect::<String>().chars(), "''"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_name_that_c_could_mistake_gets_a_prefix() {
        let names =
            ["i", "step2", "int", "file", "EOF", "size_t", "my_int", "__LINE__"].map(variable);
        assert_eq!(
            names,
            ["i", "step2", "my_int", "my_file", "my_EOF", "my_size_t", "my_my_int", "my___LINE__"]
        );
    }

    #[test]
    fn a_literal_escapes_all_that_is_not_plain() {
        assert_eq!(literal("a\"\\??/é1\n"), r#""a\"\\\?\?/\303\2511\012""#);
    }

    proptest! {
        #![proptest_config(crate::util::testing::seeded())]

        #[test]
        fn nothing_leaves_a_comment(text in "[*/?\\\\ a'\"$`]{0,12}") {
            for line in [comment(&text), shell_word(&text)] {
                prop_assert!(!["*/", "/*", "??"].iter().any(|pair| line.contains(pair)), "{line}");
                prop_assert!(!line.ends_with('\\'));
            }
            prop_assert_eq!(shlex::split(&shell_word(&text)), Some(vec![text]));
        }
    }
}
