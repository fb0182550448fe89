//! Scripts that need no shell. Starting one would double the cost of a trivial task.

/// Words that a shell treats as its own, even where a program of the same name exists.
const BUILT_IN: &str = ". : alias bg break builtin case cd command continue declare do done echo \
    elif else enable esac eval exec exit export false fc fg fi for function getopts hash if in jobs \
    kill let local printf pwd read readonly return select set shift source test then time times \
    trap true type typeset ulimit umask unalias unset until wait while";

/// The program and arguments of `sh -c SCRIPT`, if the script is nothing more than that.
pub(crate) fn plain_words(command: &[String]) -> Option<Vec<String>> {
    let [shell, flag, script] = command else { return None };
    let is_plain = script.chars().all(|c| c.is_ascii_alphanumeric() || " _-./,:+@=".contains(c));
    let program = script.split_whitespace().next()?;
    let is_program = !program.contains('=')
        && !program.starts_with('-')
        && !BUILT_IN.split(' ').any(|word| word == program);
    (shell == "sh" && flag == "-c" && is_plain && is_program)
        .then(|| script.split_whitespace().map(String::from).collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_program_with_literal_arguments_skips_the_shell() {
        let words = |script: &str| super::plain_words(&["sh", "-c", script].map(String::from));
        assert_eq!(words(" ./a  --n=1 b.txt").unwrap(), ["./a", "--n=1", "b.txt"]);
        for script in [
            "",
            "cd x",
            "A=1 b",
            "a > b",
            "a $X",
            "a *",
            "a ~",
            "a; b",
            "a\nb",
            "a 'b'",
            "a #b",
            "echo -e x",
        ] {
            assert_eq!(words(script), None, "{script}");
        }
    }
}
