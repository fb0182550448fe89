//! Finds the secrets in a command, so that they are neither stored nor shown.
//!
//! A secret is known by the name that it is given, by its place in a URL, or by its issuer's prefix.
//! No such rules find every one, so files that hold a command are also private to their owner.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::{Cutoff, Profile};

/// What stands in the place of a secret.
pub const REDACTED: &str = "[redacted]";

/// A shell word, which may be quoted in parts.
const WORD: &str = r#"(?:"(?:\\.|[^"\\])*"?|'[^']*'?|\\.|[^\s"'\\;&|])+"#;
/// A name is a secret's if it ends in one of these. `--token-file` and `--max-tokens` are not.
const NAME: &str = r"(?i:(?:[\w.-]*(?:token|secret|passw(?:or)?d|passphrase|credentials?|authorization|cookie|(?:api|access|secret|private|license|account|auth|encryption)[_.-]?key)(?:[_.-](?:value|base|string)|_?\d+)?|(?:[\w.-]*[_.-])?(?:auth|bearer|jwt)|[\w.-]*\w[_.-](?:pass|pwd|pw|pat)))";

/// In each of these, the first group that takes part is a secret.
static RULES: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let start = r#"(?:^|[\s"'`(;&|?,{=])"#;
    [
        // Headers, whose values hold spaces.
        r#"(?i)\b(?:authorization|cookie):[ \t]*([^"'\n]+)"#.to_owned(),
        r"(?i)\bbearer +([\w.~+/=-]{8,})".to_owned(),
        // `NAME=value` and `Name: value`, within quotes and without.
        format!(r#""{NAME}(?:=|: *)([^"]+)|'{NAME}(?:=|: *)([^']+)"#),
        format!(r"(?:^|[\s`(;&|?,{{=]){NAME}(?: = |=|: *)({WORD})"),
        format!(r#"["']{NAME}\\?["'] *: *(\\?"[^"]*"|'[^']*')"#),
        format!(r"{start}[A-Z0-9_]+_KEY=({WORD})"),
        format!(r#"{start}{}["']?[ \t]+({WORD})"#, option()),
        // URLs: a password, a lone token in the user's place, and a signature.
        r#"://[^\s/:@"']*:([^\s/"']+)@|https?://([\w-]{20,})@"#.to_owned(),
        r#"(?i)[?&](?:key|sig|[\w-]*signature)=([^\s&"']+)"#.to_owned(),
        // `user:password`, as curl and its kin take it.
        r#"(?:^|\s)(?:-u *|--(?:proxy-)?user[= ])["']?[A-Za-z][\w.@-]*:([^\s"'/][^\s"']*)"#.to_owned(),
        // GitHub, GitLab, Hugging Face, Slack, OpenAI and its kin, AWS, and JSON Web Tokens.
        r"\b((?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk-)[\w-]{20,}|hf_[A-Za-z0-9]{30,}|A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+)".to_owned(),
    ]
    .map(|rule| compile(&rule))
    .into()
});

/// An option whose value is a secret.
fn option() -> String {
    format!("--?(?:{NAME}|pass)")
}

fn compile(rule: &str) -> Regex {
    Regex::new(rule).expect("the expression is valid")
}

/// `profile` without the secrets of its command, which warnings and failures may quote.
pub fn profile(mut profile: Profile) -> Profile {
    let warnings = profile.runs.iter_mut().flat_map(|run| &mut run.warnings);
    let failures = profile.partial.iter_mut().filter_map(|run| failure(&mut run.cutoff));
    in_place(&mut profile.command, warnings.chain(failures));
    profile
}

/// What a failed run said.
pub fn failure(cutoff: &mut Cutoff) -> Option<&mut String> {
    match cutoff {
        Cutoff::Failure(what) => Some(what),
        Cutoff::Time | Cutoff::Memory => None,
    }
}

/// Takes the secrets out of a command's `words`, and out of `messages` that may quote it.
pub fn in_place<'a>(words: &mut Vec<String>, messages: impl Iterator<Item = &'a mut String>) {
    messages.for_each(|message| *message = text(message, words));
    *words = command(words);
}

/// The arguments of a command, with [`REDACTED`] for each secret.
fn command(words: &[String]) -> Vec<String> {
    find(words).0
}

/// `text`, which may quote `command` or be what it printed, without the command's secrets.
pub fn text(text: &str, command: &[String]) -> String {
    /// A shorter one would be found within ordinary words.
    const SHORTEST: usize = 4;
    let mut secrets = find(command).1;
    secrets.retain(|secret| secret.len() >= SHORTEST && !REDACTED.contains(secret));
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    let text = secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, REDACTED));
    within(text, &mut Vec::new())
}

/// The redacted arguments, and the secrets that they held.
fn find(words: &[String]) -> (Vec<String>, Vec<String>) {
    // An argument needs no quotes, so a value in it may hold anything. A script that starts with
    // an assignment looks the same, but follows an option such as `-c`.
    static OPTION: LazyLock<Regex> = LazyLock::new(|| compile(&format!("^{}$", option())));
    static SCRIPT: LazyLock<Regex> = LazyLock::new(|| compile("^-[a-z]*c$"));
    static ASSIGNMENT: LazyLock<Regex> =
        LazyLock::new(|| compile(&format!("^(?:{NAME}|--pass|[A-Z0-9_]+_KEY)=")));
    static LOGIN: LazyLock<Regex> = LazyLock::new(|| compile(r"^[A-Za-z][\w.@-]*:"));
    let (mut redacted, mut secrets) = (Vec::new(), Vec::new());
    for (index, word) in words.iter().enumerate() {
        let before = index.checked_sub(1).map_or("", |index| &words[index]);
        let start = match before {
            _ if OPTION.is_match(before) && !word.starts_with("--") => Some(0),
            _ if SCRIPT.is_match(before) => None,
            "-u" | "--user" | "--proxy-user" if !word.contains("://") => {
                LOGIN.find(word).map(|user| user.end())
            }
            _ => ASSIGNMENT.find(word).map(|name| name.end()),
        };
        redacted.push(match start.map(|start| word.split_at(start)) {
            Some((name, value)) if is_secret(value) => {
                secrets.push(value.to_owned());
                format!("{name}{REDACTED}")
            }
            _ => within(word.clone(), &mut secrets),
        });
    }
    (redacted, secrets)
}

/// Redacts a script or a message, and adds what it took out to `secrets`.
fn within(mut text: String, secrets: &mut Vec<String>) -> String {
    for rule in RULES.iter() {
        let groups =
            rule.captures_iter(&text).filter_map(|all| all.iter().skip(1).flatten().next());
        let found = groups.filter(|value| is_secret(value.as_str())).map(|value| value.range());
        for range in found.collect::<Vec<_>>().into_iter().rev() {
            let value = text[range.clone()].trim_matches(['"', '\'', '\\']);
            // A program may print a header's token without its scheme.
            secrets.extend(value.split_once(' ').map(|(_, token)| token.to_owned()));
            secrets.push(value.to_owned());
            text.replace_range(range, REDACTED);
        }
    }
    text
}

/// A value that only says where the secret is, as `$TOKEN` or `$(cat file)` does, is none. Nor is a
/// placeholder, a switch's setting or another option.
fn is_secret(value: &str) -> bool {
    static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
        let reference = r"(?:(?i:bearer|basic|token) +)?\$(?:[A-Z_][A-Z0-9_]*|\{\w+\}|\(.*)";
        compile(&format!(r"^(?:|{reference}|\{{\w+\}}|--.*|(?i:true|false|yes|no|none|[01]))$"))
    });
    !HARMLESS.is_match(value.trim_matches(['"', '\'', '\\'])) && value != REDACTED
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Commands whose arguments are separated by commas, with `§` for a secret.
    const CASES: [&str; 24] = [
        "env,API_TOKEN=§,seq,{n}",
        "env,PGPASSWORD=§,AWS_SECRET_ACCESS_KEY=§,WANDB_KEY=§,MYSQL_PWD=§,TOKEN_2=§,prog",
        "prog,--password=§,--size={n}",
        "prog,--token,§,{n}",
        "prog,-password,§,--api-key,§,--pass,§",
        "java,-Ddb.password=§,-jar,a.jar",
        "docker,run,-e,HF_TOKEN=§,--env=DB_PASS=§",
        "curl,-H,Authorization: §,-H,X-Api-Key: §,url",
        "curl,-u,ann:§,--user=ann:§",
        "curl,https://ann:§@host/{n}",
        "prog,--db=postgres://ann:§@host:5432/db",
        "curl,https://host/a?n={n}&access_token=§&sig=§&b=1",
        "sh,-c,API_TOKEN=§ prog {n}",
        "bash,-ec,export SECRET=§; prog --token § {n} | tee log",
        "sh,-c,curl -H 'Authorization: §' -u ann:§ url",
        "sh,-c,curl -H \"PRIVATE-TOKEN: §\" url",
        "sh,-c,env 'A_TOKEN=§' prog --password=§ {n}",
        "prog,db.password: §",
        "prog,--max-tokens,400,--token-file,a.txt,--tokenizer=bpe,--key=2,--passes,3",
        "sh,-c,API_TOKEN=$API_TOKEN prog --token \"$(cat file)\" --password ${P} {n}",
        "sh,-c,curl -H \"Authorization: Bearer $TOKEN\" https://host:80/a@b",
        "prog,--no-auth,--fast,--use-token,{n},--auth=false",
        "docker,run,-u,1000:1000,ssh://git@host/a,--author,ann",
        "sh,-c,prog --no-auth --fast {n}",
    ];

    fn words(case: &str, secret: &str) -> Vec<String> {
        case.split(',').map(|word| word.replace('§', secret)).collect()
    }

    #[test]
    fn quotes_spaces_and_known_prefixes_hide_nothing() {
        let token = format!("ghp_{}", "a1".repeat(18));
        for (case, secret) in [
            ("prog,--password,§,--token=§", "two words; 'more'"),
            ("sh,-c,PASSWORD=§ prog --token § {n}", "'two words'"),
            ("sh,-c,PASSWORD=§ prog --token § {n}", r#""a \" b""#),
            (r#"prog,{"password": §}"#, r#""a b""#),
            ("curl,-H,authorization: §", "Basic YTpi"),
            ("git,clone,https://§@host/a,§", &token),
        ] {
            assert_eq!(command(&words(case, secret)), words(case, REDACTED));
        }
    }

    #[test]
    fn what_a_program_repeats_is_redacted_too() {
        let command = words("curl,-H,Authorization: Bearer §,--token,other", "s3cr3t");
        let said = text("s3cr3t and other were refused; db_password=abc", &command);
        assert_eq!(said, "[redacted] and [redacted] were refused; db_password=[redacted]");
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(8))]

        #[test]
        fn secrets_go_and_all_else_stays(secret in "[A-Za-z0-9][A-Za-z0-9_.+=!-]{5,30}") {
            for case in CASES {
                let redacted = command(&words(case, &secret));
                let expected = words(case, REDACTED);
                prop_assert_eq!(redacted.join(" "), expected.join(" "));
                prop_assert_eq!(command(&redacted), expected);
            }
        }
    }
}
