//! What a credential looks like: by the name of its variable, flag or file, and by the shape of its value.

/// Values that are credentials whatever they are called, as a class and a pattern. Each pattern means the same as a
/// POSIX extended expression, in Python and in JavaScript, since guests apply them and report only the class.
pub const SHAPES: [(&str, &str); 4] = [
    (
        "url-with-password",
        "://[^/:@ ]*:[^/@ ]+@|://[A-Za-z0-9_-]{20,}@|[?&;](password|pwd|token|key|api_key|sig)=[^&; ]{8}",
    ),
    ("private-key", "-----BEGIN [A-Z ]*PRIVATE KEY"),
    ("web-token", "eyJ[A-Za-z0-9_-]{8,}[.]eyJ[A-Za-z0-9_-]{8,}[.]|[Bb]earer [A-Za-z0-9._-]{12}"),
    (
        "provider-key",
        "(^|[^A-Za-z0-9/_-])((AKIA|ASIA)[A-Z0-9]{16}|AIza[A-Za-z0-9_-]{30}|\
         (gh[pousr]_|github_pat_|glpat-|sk-|[sr]k_live_|xox[abprs]-|hf_|npm_|pypi-|tvly-|hvs[.])[A-Za-z0-9_-]{20})",
    ),
];

/// Whether a variable, flag or field of this name is meant to hold a credential.
pub fn is_secret_name(name: &str) -> bool {
    const ENDINGS: [&str; 11] = [
        "TOKEN",
        "SECRET",
        "SECRETS",
        "PASSWORD",
        "PASSWD",
        "PASSPHRASE",
        "APIKEY",
        "AUTHKEY",
        "ACCESSKEY",
        "CREDENTIAL",
        "CREDENTIALS",
    ];
    const WORDS: [&str; 11] =
        ["KEY", "KEYS", "PASS", "PAT", "AUTH", "AUTHORIZATION", "COOKIE", "JWT", "BEARER", "CREDS", "DSN"];
    // Such a name says something about a credential, or holds a public one.
    const LAST_WORDS: [&str; 22] = [
        "FILE",
        "PATH",
        "DIR",
        "SOCK",
        "ID",
        "NAME",
        "USER",
        "USERNAME",
        "TYPE",
        "MODE",
        "METHOD",
        "URL",
        "URI",
        "ENDPOINT",
        "HOST",
        "PORT",
        "HELPER",
        "ENABLED",
        "TTL",
        "LIMIT",
        "SHA256",
        "FINGERPRINT",
    ];
    const PUBLIC: [&str; 5] = ["GPG", "PGP", "PUBLIC", "PUBLISHABLE", "CACHE"];
    let upper = name.to_ascii_uppercase();
    let words: Vec<&str> = upper.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let is_plain_key = |word: &&str| matches!(*word, "KEY" | "KEYS") && words.iter().any(|word| PUBLIC.contains(word));
    let says_secret = |word: &&str| ENDINGS.iter().any(|ending| word.ends_with(ending)) || WORDS.contains(word);
    let is_password = words.len() > 1 && words.last() == Some(&"PWD");
    (is_password || words.iter().filter(|word| !is_plain_key(word)).any(says_secret))
        && !words.last().is_some_and(|word| LAST_WORDS.contains(word))
}

/// Whether the text has a URL with a user and a password.
pub fn has_password(text: &str) -> bool {
    let login = text.split_once("://").and_then(|(_, rest)| rest.split_once('@'));
    login.is_some_and(|(login, _)| login.contains(':'))
}

/// Whether a variable names a proxy or a package index, and holds a password for it.
pub fn is_address_with_login(name: &str, value: &str) -> bool {
    ["PROXY", "INDEX", "REGISTRY"].iter().any(|word| name.to_ascii_uppercase().contains(word)) && has_password(value)
}

/// Paths, in lower case, that may be credential files. It is in the same syntax as [`SHAPES`], and narrows what a guest
/// lists for [`secret_file_class`] to decide.
pub const FILE_CANDIDATES: &str = "secret|credential|token|passw|auth|key|[.]env|id_|[.](pem|p12|pfx|jks|tfstate|tfvars)$|\
    /[._](netrc|npmrc|pypirc|pgpass|my[.]cnf|s3cfg|boto|dockercfg)$|/[.](kube|docker)/config|kubeconfig|/gh/hosts|service.?account";

/// What kind of credential a file of this path holds, going by the path alone.
pub fn secret_file_class(path: &str) -> Option<&'static str> {
    const DATA: [&str; 11] = ["", "json", "yaml", "yml", "toml", "txt", "ini", "conf", "cfg", "xml", "db"];
    const SAMPLES: [&str; 8] = ["example", "sample", "template", "dist", "pub", "public", "schema", "defaults"];
    const LOGINS: [&str; 16] = [
        "/.netrc",
        "/_netrc",
        "/.npmrc",
        "/.pypirc",
        "/.pgpass",
        "/.my.cnf",
        "/.s3cfg",
        "/.boto",
        "/.dockercfg",
        "/.htpasswd",
        "/.kube/config",
        "/kubeconfig",
        "/.docker/config.json",
        "/gh/hosts.yml",
        "/auth.json",
        "/keys",
    ];
    let path = format!("/{}", path.to_ascii_lowercase());
    let (folder, name) = path.rsplit_once('/')?;
    let (stem, extension) = name.trim_start_matches('.').rsplit_once('.').unwrap_or((name, ""));
    let has_word = |words: &[&str]| name.split(['.', '-', '_']).any(|word| words.contains(&word));
    let in_folder = |names: &[&str]| folder.split('/').any(|part| names.contains(&part.trim_start_matches('.')));
    // The account database and its rules have such names, and hold no password.
    let is_system = name.trim_end_matches('-').ends_with("passwd") && in_folder(&["etc"]) && name != ".htpasswd"
        || in_folder(&["pam.d", "pam", "pam-configs", "security", "keyrings", "apk"]);
    let is_ssh_key = ["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"].iter().any(|start| name.starts_with(start));
    let is_data = DATA.contains(&extension);
    if has_word(&SAMPLES) || is_system {
        None
    } else if name == ".env" || name.starts_with(".env.") || extension == "env" && is_secret_name(stem) {
        Some("an environment file")
    } else if is_ssh_key
        || matches!(extension, "key" | "p12" | "pfx")
        || extension == "pem"
            && (stem.contains("key") || stem.contains("priv") || in_folder(&["private", "ssh", "secrets"]))
    {
        Some("a private key")
    } else if LOGINS.iter().any(|login| path.ends_with(login)) {
        Some("a tool's login")
    } else if matches!(extension, "tfstate" | "tfvars")
        || is_data
            && (is_secret_name(stem) && !stem.ends_with("keys")
                || stem.replace(['-', '_'], "").contains("serviceaccount"))
        || (is_data || extension == "env") && in_folder(&["secrets", "secret", "credentials"]) && name != "namespace"
    {
        Some("a secret")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_of_credentials_are_told_from_what_images_set() {
        let secret = "AWS_SECRET_ACCESS_KEY NPM_CONFIG__AUTH DOCKER_AUTH_CONFIG GIT_CREDENTIALS PGPASSWORD MYSQL_PWD \
            --api-key githubToken SENTRY_DSN CACHE_TOKEN";
        let plain = "GPG_KEY GPG_KEYS PYTHON_SHA256 PWD OLDPWD SSH_AUTH_SOCK AWS_ACCESS_KEY_ID TOKEN_FILE PATH KEYBOARD \
            TOKENIZERS_PARALLELISM MAX_TOKENS GIT_AUTHOR_NAME PUBLIC_KEY YARN_VERSION";
        secret.split_whitespace().for_each(|name| assert!(is_secret_name(name), "{name}"));
        plain.split_whitespace().for_each(|name| assert!(!is_secret_name(name), "{name}"));
    }

    #[test]
    fn credential_files_are_told_from_their_neighbours() {
        let secret = "/app/.env /app/.env.production /root/.ssh/id_ed25519 /run/secrets/db /etc/ssh/ssh_host_rsa_key \
            /var/run/secrets/kubernetes.io/serviceaccount/token /home/a/.aws/credentials /etc/app/tls.key /a/.git-credentials \
            /opt/a/api-token.txt /srv/privkey.pem /tmp/.docker/config.json /app/service-account.json";
        let plain = "/app/.env.example /root/.ssh/id_ed25519.pub /etc/passwd /etc/passwd- /etc/pam.d/common-password \
            /etc/ssl/cert.pem /run/secrets/kubernetes.io/serviceaccount/ca.crt /app/token.py /a/.ssh/authorized_keys \
            /etc/apk/keys/alpine.rsa.pub /a/tokenizer.json /run/.containerenv /etc/security/opasswd";
        secret.split_whitespace().for_each(|path| assert!(secret_file_class(path).is_some(), "{path}"));
        plain.split_whitespace().for_each(|path| assert_eq!(secret_file_class(path), None, "{path}"));
    }
}
