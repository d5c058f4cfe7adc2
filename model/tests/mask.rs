//! Private values stay out of text, however a backend encodes or cuts them.

use base64::{Engine, engine::general_purpose as b64};
use escape_drill_model::mask::{Mask, PRIVATE};
use proptest::{prelude::*, test_runner::RngSeed};

fn hiding(value: &str) -> Mask {
    let mut mask = Mask::default();
    mask.add(value);
    mask
}

fn field(mask: &Mask, text: &str) -> String {
    let mut text = text.to_owned();
    mask.field(&mut text);
    text
}

fn percent(text: &str, is_kept: fn(&u8) -> bool) -> String {
    text.bytes()
        .map(|byte| if is_kept(&byte) { char::from(byte).to_string() } else { format!("%{byte:02x}") })
        .collect()
}

fn unquoted(quoted: String) -> String {
    quoted[1..quoted.len() - 1].to_owned()
}

fn json(text: &str) -> String {
    unquoted(serde_json::to_string(text).unwrap())
}

fn spellings(value: &str) -> Vec<String> {
    let url = percent(value, u8::is_ascii_alphanumeric);
    vec![
        value.into(),
        hex::encode(value),
        hex::encode_upper(value),
        b64::STANDARD.encode(value),
        percent(&b64::STANDARD.encode(value), u8::is_ascii_alphanumeric),
        percent(value, |_| false),
        url.replace("%20", "+"),
        json(value).replace('/', "\\/"),
        json(&json(value)),
        value.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect(),
        unquoted(format!("{value:?}")),
        value.as_bytes().escape_ascii().to_string(),
        url,
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(100) })]

    #[test]
    fn every_spelling_of_a_value_is_masked_whole(value in "[a-z][ -~\né\u{1b}😀]{2,40}[a-z]") {
        let mask = hiding(&value);
        for spelling in spellings(&value) {
            prop_assert_eq!(mask.words(&format!("«{spelling}»")), format!("«{PRIVATE}»"), "{}", spelling);
        }
    }

    #[test]
    fn base64_is_masked_at_every_offset(value in "[a-z][!-~]{7,40}", before in "[a-z]{0,2}") {
        for engine in [b64::STANDARD, b64::URL_SAFE_NO_PAD] {
            let masked = hiding(&value).words(&engine.encode(format!("{before}{value}z")));
            prop_assert!(masked.replace(PRIVATE, "").len() <= 8, "{masked}");
        }
    }

    #[test]
    fn a_fragment_is_masked_in_every_spelling(value in "[a-z][!-~]{60}", start in 0..30usize, length in 12..30usize) {
        let mask = hiding(&value);
        for spelling in spellings(&value[start..start + length]) {
            let masked = mask.words(&spelling);
            prop_assert!(masked.replace(PRIVATE, "").replace('%', "").len() <= 10, "{spelling} became {masked}");
        }
    }

    #[test]
    fn the_cut_shows_nothing_of_a_value(value in "[A-Z]{4,700}", before in 0..700usize, after in 0..700usize) {
        let shown = hiding(&value).words(&format!("{}{value}{}", "-".repeat(before), "-".repeat(after)));
        prop_assert!(shown.chars().count() <= 604 && !shown.contains(char::is_uppercase), "{shown}");
    }

    #[test]
    fn any_text_can_be_masked(value in "\\PC{0,20}", text in r"(\PC|%c3|\\u|\\x|\\ud83d|\{e9\}|/root){0,40}") {
        let mut mask = hiding(&value);
        mask.add_home("/root");
        mask.add_secrets_in(&[&text]);
        prop_assert!(mask.words(&text.repeat(50)).chars().count() <= 604);
    }

    #[test]
    fn a_random_key_needs_no_name(key in "[A-Za-z0-9]{32}|[a-f0-9]{32}|[A-Za-z]{40}|[A-Za-z0-9+/]{40}") {
        let mut mask = Mask::default();
        mask.add_secrets_in(&["sandbox", "-x", &key]);
        prop_assert_eq!(mask.words(&key), PRIVATE);
    }
}

#[test]
fn a_short_value_is_masked_only_as_a_word_of_a_backends() {
    let (mask, text) = (hiding("x7"), "pin=x7, not x70 or ax7");
    assert_eq!(mask.words(text), "pin=[private], not x70 or ax7");
    assert_eq!(field(&mask, text), text);
}

#[test]
fn a_path_is_masked_only_whole() {
    let mask = hiding("/usr/local/sbin:/opt/tools/bin");
    assert_eq!(mask.words("/usr/local/sbin/x in /usr/local/sbin:/opt/tools/bin"), "/usr/local/sbin/x in [private]");
    assert_eq!(hiding("/wJalrXUtnFEMI/K7MDENG").words("wJalrXUtnFEMI"), PRIVATE);
}

#[test]
fn the_home_becomes_a_tilde_where_it_is_the_home() {
    for (home, text, shown) in [
        ("/root", "/root/a, /root. /proc/1/root/b /rootfs /root.bak", "~/a, ~. /proc/1/root/b /rootfs /root.bak"),
        ("/home/ann/", "/home/ann /host/home/ann/a /home/anna", "~ /host/~/a /home/anna"),
        ("/home/rené", r#""\/home\/ren\u00e9\/a""#, r#""~\/a""#),
        ("/", "/etc and /", "/etc and /"),
    ] {
        let mut mask = Mask::default();
        mask.add_home(home);
        assert_eq!((field(&mask, text), mask.words(text)), (shown.into(), shown.into()));
    }
}

#[test]
fn a_secret_is_found_by_its_name_or_its_place_in_a_url() {
    let cases: &[(&[&str], &str)] = &[
        (&["box", "--token=open-sesame"], "open-sesame"),
        (&["box", "--password", "open sesame"], "open sesame"),
        (&["box", "--setenv", "API_KEY", "sesame"], "sesame"),
        (&["box", "--password=$esame"], "$esame"),
        (&["- {name: API_KEY, value: sesame}"], "sesame"),
        (&["box", "op3n!s"], "op3n!s"),
        (&["sh", "-c", "DB_PASSWORD='open sesame' box"], "open sesame"),
        (&["sh", "-c", "box --api-key sesame; echo"], "sesame"),
        (&["curl", "-H", "Authorization: Bearer sesame"], "sesame"),
        (&[r#"{"token": "open\"sesame"}"#], "open\"sesame"),
        (&["[db]\npassword = sesame\n"], "sesame"),
        (&["https://ann:s%40same@127.0.0.1/"], "s@same"),
        (&["https://127.0.0.1/run?v=sesame"], "sesame"),
        (&["https://127.0.0.1/hooks/T0a9Zk4/run"], "T0a9Zk4"),
    ];
    for (words, secret) in cases {
        let mut mask = Mask::default();
        mask.add_secrets_in(words);
        assert_eq!(mask.words(&format!("box said {secret}")), "box said [private]", "{words:?}");
    }
}

#[test]
fn flags_numbers_paths_and_ordinary_words_stay_readable() {
    let line = "python3 --unshare-all --no-auth node --size 33554432 --tmpfs=/workspace:size=64m,nr_inodes=8192 \
        /tmp/tmp.Ab3xQ9zL/box.sh runAsNonRoot hostPID x86_64 TOKEN=$TOKEN http://127.0.0.1:80/v2/run?wait=true \
        python@sha256:0f3a9c0f3a9c0f3a9c0f3a9c";
    let mut mask = Mask::default();
    mask.add_secrets_in(&line.split_whitespace().collect::<Vec<_>>());
    assert_eq!(mask.words(line), line);
}

#[test]
fn a_long_text_that_matches_everywhere_is_masked_as_one() {
    assert_eq!(hiding(&"a".repeat(100_000)).words(&"a".repeat(500_000)), PRIVATE);
}
