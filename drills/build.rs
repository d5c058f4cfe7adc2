//! `include_dir!` does not notice new or changed files by itself.

fn main() {
    println!("cargo::rerun-if-changed=guest");
    println!("cargo::rerun-if-changed=library");
}
