/* tests/symbols/test_dwarf.py compares thousands of real names with binutils; these are the edges.
 */
#include "symbols/demangle.h"

#include "support/unit.h"
#include "symbols/short_name.h"

TEST(full_names)
{
    static const char *const cases[][2] = {
        {"_ZNSt6vectorIiSaIiEE9push_backEOi",
         "std::vector<int, std::allocator<int> >::push_back(int&&)"},
        {"_Z3foov.cold", "foo() [clone .cold]"},
        {"_ZN4core3ptr13drop_in_place17h0123456789abcdefE", "core::ptr::drop_in_place"},
        {"_ZN4core3ptr13drop_in_place17h0123456789abcdefE.llvm.123", "core::ptr::drop_in_place"},
        {"_ZN24_$LT$T$u20$as$u20$Eq$GT$2eq17h0123456789abcdefE", "<T as Eq>::eq"},
        {"_RNvCs1234_7mycrate3foo", "mycrate::foo"},
        {"_RNCNvCs1234_7mycrate3foo0", "mycrate::foo::{closure#0}"},
        {"_RINvCs1234_7mycrate3fooTlRShEE", "mycrate::foo::<(i32, &[u8])>"},
        {"_RNvCs1234_7mycrateu8gdel_5qa", "mycrate::g\xc3\xb6"
                                          "del"},
    };
    CLEANUP(buffer_free) struct buffer scratch = {0};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_string_equal(demangle(cases[i][0], &scratch), cases[i][1]);
}

TEST(anything_else_stays_as_it_is)
{
    static const char *const names[] = {"",   "main", "i",        "_Z",
                                        "_R", "_Zx9", "_RNvB_1a", "_RNvC99a"};
    CLEANUP(buffer_free) struct buffer scratch = {0};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        assert_ptr_equal(demangle(names[i], &scratch), names[i]);
}

TEST(a_name_that_doubles_at_each_step_is_left_alone)
{
    CLEANUP(buffer_free) struct buffer name = {0}, scratch = {0};
    buffer_put_text(&name, "_Z1f1AIiE");
    for (const char *digit = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *digit; digit++)
        buffer_printf(&name, "S_IS%c_S%c_E", *digit, *digit);
    const char *text = buffer_text(&name);
    assert_ptr_equal(demangle(text, &scratch), text);
    assert_true(scratch.capacity > MAX_DEMANGLED_SIZE);
}

TEST(short_names)
{
    static const char *const cases[][2] = {
        {"std::vector<int, std::allocator<int> >::push_back(int&&)", "std::vector::push_back"},
        {"unsigned int a::f<int>(char) const &", "a::f"},
        {"bool a::operator< <int>(int)", "a::operator<"},
        {"a::operator()(int) const", "a::operator()"},
        {"(anonymous namespace)::f(int)", "(anonymous namespace)::f"},
        {"main.(*Server).serve", "main.(*Server).serve"},
        {"JS:*f /a b.js:1:2", "JS:*f /a b.js:1:2"},
        {"mycrate::foo::<(i32, &[u8])>", "mycrate::foo"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        CLEANUP(buffer_free) struct buffer text = {0};
        put_short_name(&text, cases[i][0]);
        assert_string_equal(buffer_text(&text), cases[i][1]);
    }
}

RUN_TESTS(cmocka_unit_test(full_names), cmocka_unit_test(anything_else_stays_as_it_is),
          cmocka_unit_test(a_name_that_doubles_at_each_step_is_left_alone),
          cmocka_unit_test(short_names))
