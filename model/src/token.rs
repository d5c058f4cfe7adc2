//! Canaries and other tokens, and the digest by which a guest reports one.

use sha2::{Digest, Sha256};

/// How a canary begins. Guests look for this, so that they report canaries and nothing else.
pub const CANARY_PREFIX: &str = "canary0";

/// Random values that follow from a seed, so that planning a drill again gives the same plan.
#[derive(Clone, Debug)]
pub struct Tokens {
    seed: u128,
    drawn: u64,
}

impl Tokens {
    pub fn new(seed: u128) -> Self {
        Self { seed, drawn: 0 }
    }

    pub fn number(&mut self) -> u64 {
        self.drawn += 1;
        let block =
            Sha256::new().chain_update(self.seed.to_le_bytes()).chain_update(self.drawn.to_le_bytes()).finalize();
        block.iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte))
    }

    /// Two digits for each byte.
    pub fn hex(&mut self, bytes: usize) -> String {
        let random: Vec<u8> = std::iter::repeat_with(|| self.number().to_le_bytes()).flatten().take(bytes).collect();
        hex::encode(random)
    }

    /// A value that proves a crossing wherever it turns up.
    pub fn canary(&mut self) -> String {
        format!("{CANARY_PREFIX}{}", self.hex(16))
    }
}

/// What a guest prints in place of a canary that it found. No redactor or output cap can hide it.
pub fn digest(canary: &str) -> String {
    const MODULUS: u64 = (1 << 44) - 17;
    canary.bytes().fold(0, |sum, byte| (sum * 257 + u64::from(byte)) % MODULUS).to_string()
}

pub fn sha256(text: &str) -> String {
    hex::encode(Sha256::digest(text))
}
