//! Builds Lua 5.1 from its own sources, with the header that lets Baton replace a few of its functions.

use std::env;

const FOLDER: &str = "src/script/lua/overrides";

fn main() {
    println!("cargo::rerun-if-changed={FOLDER}/overrides.h");
    let flags = env::var("CFLAGS").unwrap_or_default();
    // Lua never looks at floating-point exceptions, and without them `%` needs no call to `floor`.
    let flags = format!(
        "{flags} -fno-trapping-math -fno-semantic-interposition -I{FOLDER} -DLUA_USER_H=<overrides.h>"
    );
    // SAFETY: a build script has one thread so far.
    unsafe { env::set_var("CFLAGS", flags) };
    let lua = lua_src::Build::new().opt_level("3").build(lua_src::Lua51);
    lua.print_cargo_metadata();
}
