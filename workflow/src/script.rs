//! Putting values into a shell script so that each arrives as text, wherever it stands.

use std::collections::VecDeque;

/// What is open at a place in a script.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Open {
    Single,
    Double,
    Parenthesis,
    Backquote,
    Arithmetic,
    Comment,
    /// A here-document, with its last line and whether `$` and `\` are special in it.
    Document(String, bool),
}

/// `script` with words in the place of each placeholder. `placeholder` is given the rest of the
/// script and what is open there, and answers with the words and the text after them.
pub(crate) fn fill<'t>(
    mut script: &'t str,
    mut placeholder: impl FnMut(&'t str, &[Open]) -> Option<(Vec<String>, &'t str)>,
) -> String {
    use Open::*;
    let mut filled = String::with_capacity(script.len());
    // Innermost last.
    let mut open: Vec<Open> = Vec::new();
    let mut documents = VecDeque::new();
    let mut previous = ' ';
    while let Some(next) = script.chars().next() {
        let inside = open.last();
        let is_inert = matches!(inside, Some(Single | Comment | Document(_, false)));
        let literal = previous == '\\' && !is_inert;
        let the_shells = literal || previous == '$' || inside == Some(&Comment);
        if next == '{'
            && !the_shells
            && let Some((words, after)) = placeholder(script, &open)
        {
            let quoted: Vec<String> = words.iter().map(|word| quoted(word, &open)).collect();
            filled.push_str(&quoted.join(" "));
            (script, previous) = (after, '}');
            continue;
        }
        let is_code = matches!(inside, None | Some(Parenthesis | Backquote));
        let mut length = next.len_utf8();
        match (inside, next) {
            _ if literal => {}
            (Some(Document(last, _)), _) if previous == '\n' && is_line(script, last) => {
                length = script.find('\n').map_or(script.len(), |end| end + 1);
                open.pop();
                open.extend(documents.pop_front());
            }
            (Some(Single), '\'') | (Some(Double), '"') | (Some(Backquote), '`') => drop(open.pop()),
            (Some(Parenthesis | Arithmetic), ')') => drop(open.pop()),
            (Some(Comment), '\n') => {
                open.pop();
                open.extend(documents.pop_front());
            }
            _ if is_inert => {}
            (_, '`') => open.push(Backquote),
            (_, '(') if previous == '$' && script.starts_with("((") => open.push(Arithmetic),
            (Some(Arithmetic), '(') if previous != '$' => open.push(Arithmetic),
            (_, '(') if is_code || previous == '$' => open.push(Parenthesis),
            _ if !is_code => {}
            (_, '\'') => open.push(Single),
            (_, '"') => open.push(Double),
            (_, '#') if previous.is_whitespace() => open.push(Comment),
            (_, '<') if previous != '<' => documents.extend(document(script)),
            (_, '\n') => open.extend(documents.pop_front()),
            _ => {}
        }
        filled.push_str(&script[..length]);
        previous = if literal { '_' } else { filled.chars().next_back().unwrap_or(next) };
        script = &script[length..];
    }
    filled
}

fn is_line(text: &str, line: &str) -> bool {
    let rest = text.trim_start_matches('\t').strip_prefix(line);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('\n'))
}

/// The here-document that `text` announces, if it starts with `<<WORD`.
fn document(text: &str) -> Option<Open> {
    let rest = text.strip_prefix("<<")?.trim_start_matches('-').trim_start_matches([' ', '\t']);
    let word = rest.split(|c: char| c.is_whitespace() || ";&|<>()".contains(c)).next()?;
    let last = word.replace(['\'', '"', '\\'], "");
    (!last.is_empty()).then(|| Open::Document(last.clone(), last == word))
}

/// `word` as the shell must see it where these are `open`.
fn quoted(word: &str, open: &[Open]) -> String {
    let plain = |c: char| c.is_alphanumeric() || "_-+./:,@%".contains(c);
    if !word.is_empty() && word.chars().all(plain) {
        return word.to_owned();
    }
    let escaped = |text: &str, is_special: &dyn Fn(char) -> bool| -> String {
        text.chars().flat_map(|c| is_special(c).then_some('\\').into_iter().chain([c])).collect()
    };
    // The script is filled again with what is known later, which must find no name in a value.
    let single = word.replace('\'', r"'\''").replace('{', "{''");
    let text = match open.last() {
        Some(Open::Single) => single,
        Some(Open::Double) => format!("\"'{single}'\""),
        Some(Open::Document(_, false)) => word.to_owned(),
        Some(Open::Document(_, true)) => escaped(word, &|c| "\\$`".contains(c)),
        Some(Open::Arithmetic) => escaped(word, &|c| !plain(c)),
        _ => format!("'{single}'"),
    };
    let backquotes = open.iter().filter(|open| **open == Open::Backquote).take(8);
    backquotes.fold(text, |text, _| escaped(&text, &|c| "\\`".contains(c)))
}
