//! Links the allocator's settings into the program, so that every way to install it has them.

fn main() {
    let settings = "cli/allocator.c";
    println!("cargo::rerun-if-changed={settings}");
    // jemalloc has a weak definition of its own, so the linker would not look for this one in an archive.
    cc::Build::new().file(settings).link_lib_modifier("+whole-archive").compile("allocator_settings");
}
