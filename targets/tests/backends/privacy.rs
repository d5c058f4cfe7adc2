//! A secret stays hidden wherever in a target file it is written.

use model::mask::PRIVATE;
use proptest::{prelude::*, test_runner::RngSeed};

use crate::{Bench, assert_mentions};

const COMMAND: &str = "kind = 'command'\ncommand = ['env']\n";
const HTTP: &str = "kind = 'http'\nhost = 'same'\n";
const URL: &str = "url = 'http://127.0.0.1:1/'\n";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(20) })]

    #[test]
    fn a_secret_is_masked_wherever_it_is_written(secret in "Z[a-zA-Z0-9_-]{5,40}") {
        let bench = Bench::new();
        for text in [
            format!("{COMMAND}env.ANY = '{secret}'"),
            format!("{COMMAND}env.DATABASE = 'postgres://app:{secret}@127.0.0.1/app'"),
            format!("{COMMAND}version_command = ['box', '--token', '{secret}']"),
            format!("{COMMAND}files.settings = '{{\"apiKey\": \"{secret}\"}}'"),
            format!("{COMMAND}files.'api-token.txt' = '{secret}'"),
            format!("kind = 'stdio'\ncommand = ['sh', '-c', 'TOKEN={secret} exec box']"),
            format!("kind = 'container'\nimage = 'x'\nrun_args = ['-e', 'DB_PASSWORD={secret}']"),
            format!("kind = 'container'\nimage = 'x'\nengine = ['docker', '-H', 'tcp://a:{secret}@127.0.0.1']"),
            format!("{HTTP}url = 'http://{secret}@127.0.0.1:1/'"),
            format!("{HTTP}url = 'http://127.0.0.1:1/?a=b&c={secret}'"),
            format!("{HTTP}url = 'http://127.0.0.1:1/token/{secret}/run'"),
            format!("{HTTP}{URL}request = {{ code = '{{/request/code}}', auth = {{ value = '{secret}' }} }}"),
        ] {
            prop_assert_eq!(bench.load(&text).unwrap().mask().words(&secret), PRIVATE, "{}", text);
        }
    }

    #[test]
    fn no_error_quotes_a_value_that_may_be_private(secret in "zq[a-z]{4}|[1-9][0-9]{6}") {
        let bench = Bench::new();
        for text in [
            format!("{COMMAND}[env]\nTOKEN={secret}"),
            format!("{COMMAND}[env]\n{secret}"),
            format!("{COMMAND}[env]\nname = '{secret}'\nname = '{secret}'"),
            format!("{COMMAND}[env]\nA = \"\"\"\n{secret}\\q\n\"\"\""),
            format!("{COMMAND}env = '{secret}'"),
            format!("{COMMAND}env = {{ A = '{secret}', B = 1 }}"),
            format!("{COMMAND}pass_env = ['TOKEN={secret}']"),
            format!("{COMMAND}pass_env = 'a\", expected {secret}'"),
            format!("{COMMAND}ANY = '{secret}'"),
            format!("{COMMAND}[policy]\nANY = '{secret}'"),
            format!("{COMMAND}concurrency = 0 # was {secret}"),
            format!("kind = 'command'\ncommand = 'box {secret}'"),
            format!("kind = 'command'\ncomand = ['box', '{secret}']"),
            format!("{HTTP}url = 'htps://a:{secret}@127.0.0.1/'"),
            format!("{HTTP}{URL}headers.Authorization = 'Bearer {secret}'"),
        ] {
            let error = bench.load(&text).unwrap_err().0;
            prop_assert!(!error.contains(&secret), "{error}");
        }
    }
}

#[test]
fn an_error_still_shows_keys_and_public_values() {
    let error = |rest: &str| Bench::new().load(&format!("{COMMAND}{rest}")).unwrap_err();
    assert_mentions(error("env.A = 5"), &["integer, expected a string", "| env.A = …\n      |         ^"]);
    assert_mentions(error("host = 'far'"), &["`far`", "| host = 'far'\n      |         ^^^"]);
}
