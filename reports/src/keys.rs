//! Ed25519 keys, in the PEM files that OpenSSL also reads and writes.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use ed25519_dalek::pkcs8::{
    DecodePrivateKey, DecodePublicKey, EncodePrivateKey, EncodePublicKey, KeypairBytes, spki::der::pem::LineEnding,
};
pub use ed25519_dalek::{SigningKey, VerifyingKey};

use crate::Error;

const MAX_KEY_BYTES: u64 = 4096;

/// Writes a new private key to `path` and its public key beside it, and returns the latter's path. It replaces nothing.
pub fn generate(path: &Path) -> Result<PathBuf, Error> {
    // OpenSSL 3.0 refuses the newer form of PKCS#8, which carries the public key too.
    let mut pair = KeypairBytes { secret_key: [0; 32], public_key: None };
    getrandom::fill(&mut pair.secret_key).expect("the kernel provides random numbers");
    let private = pair.to_pkcs8_pem(LineEnding::LF).expect("a key of fixed size encodes");
    let public = SigningKey::from_bytes(&pair.secret_key).verifying_key();
    let public = public.to_public_key_pem(LineEnding::LF).expect("a key of fixed size encodes");
    let public_path = path.with_added_extension("pub");
    create(path, 0o600, &private)?;
    create(&public_path, 0o644, &public).inspect_err(|_| drop(fs::remove_file(path)))?;
    Ok(public_path)
}

pub fn read_private(path: &Path) -> Result<SigningKey, Error> {
    SigningKey::from_pkcs8_pem(&read(path)?)
        .map_err(|_| Error::about(path, "is not an Ed25519 private key in PEM form; `escape-drill keygen` makes one"))
}

pub fn read_public(path: &Path) -> Result<VerifyingKey, Error> {
    VerifyingKey::from_public_key_pem(&read(path)?)
        .map_err(|_| Error::about(path, "is not an Ed25519 public key in PEM form, such as the .pub file from keygen"))
}

/// How a key is named in an envelope and in messages: its 32 bytes, in hex.
pub fn id(key: &VerifyingKey) -> String {
    hex::encode(key.as_bytes())
}

pub(crate) fn from_id(id: &str) -> Option<VerifyingKey> {
    VerifyingKey::try_from(hex::decode(id).ok()?.as_slice()).ok()
}

fn create(path: &Path, mode: u32, text: &str) -> Result<(), Error> {
    let created = File::options().write(true).create_new(true).mode(mode).open(path);
    let mut file = created.map_err(|error| match error.kind() {
        io::ErrorKind::AlreadyExists => {
            Error::about(path, "exists already, and a key is never replaced; name another file")
        }
        _ => Error::io("create", path)(error),
    })?;
    file.write_all(text.as_bytes()).map_err(Error::io("write", path)).inspect_err(|_| drop(fs::remove_file(path)))
}

fn read(path: &Path) -> Result<String, Error> {
    let text = File::open(path).and_then(|file| io::read_to_string(Read::take(file, MAX_KEY_BYTES)));
    Ok(text.map_err(Error::io("read the key", path))?.trim_start_matches('\u{feff}').trim().to_owned())
}
