//! Each misuse of a macro gets its message. `TRYBUILD=overwrite` rewrites the expected text.

#[test]
fn misuse_is_refused_with_a_clear_message() {
    trybuild::TestCases::new().compile_fail("tests/refused/*.rs");
}
