#include "events/trace_filter.h"

#include "base/buffer.h"
#include "support/unit.h"

static const char format[] = "name: sample\nID: 42\nformat:\n"
                             "\tfield:int common_pid;\toffset:0;\tsize:4;\tsigned:1;\n\n"
                             "\tfield:short delta;\toffset:4;\tsize:2;\tsigned:1;\n"
                             "\tfield:unsigned short flags;\toffset:6;\tsize:2;\tsigned:0;\n"
                             "\tfield:const char * pointer;\toffset:8;\tsize:8;\tsigned:0;\n"
                             "\tfield:char comm[2 + 2];\toffset:16;\tsize:4;\tsigned:0;\n"
                             "\tfield:__data_loc char[] path;\toffset:20;\tsize:4;\tsigned:0;\n"
                             "\tfield:__rel_loc char[] leaf;\toffset:24;\tsize:4;\tsigned:0;\n"
                             "\tfield:__u8 address[4];\toffset:28;\tsize:4;\tsigned:0;\n\n"
                             "print fmt: \"\nfield:int fake;\toffset:0;\tsize:4;\"\n";

static const struct {
    int32_t pid;
    int16_t delta;
    uint16_t flags;
    uint64_t pointer;
    char comm[4];
    uint32_t path, leaf;
    uint8_t address[4];
    char text[16];
} record = {7,           -3,  0xffff,       1ULL << 63, {'f', 'u', 'l', 'l'}, 12 << 16 | 32,
            7 << 16 | 9, {0}, "/etc/passwd"};

static struct usp_error *compile(const char *text, struct trace_filter **filter)
{
    CLEANUP(tracepoint_free) struct tracepoint tracepoint = {0};
    TRY(tracepoint_parse_format(&tracepoint, format));
    return trace_filter_compile(&tracepoint, text, filter);
}

static bool matches_part(const char *text, size_t size)
{
    AUTO(trace_filter) *filter = NULL;
    assert_ok(compile(text, &filter));
    return trace_filter_matches(filter, &(struct trace_hit){{(const uint8_t *)&record, size}, 5});
}

static bool matches(const char *text)
{
    return matches_part(text, sizeof(record));
}

TEST(formats_are_parsed)
{
    CLEANUP(tracepoint_free) struct tracepoint tracepoint = {0}, bad = {0};
    assert_ok(tracepoint_parse_format(&tracepoint, format));
    assert_int_equal(tracepoint.id, 42);
    assert_int_equal(tracepoint.fields.count, 8);
    const struct trace_field *leaf = tracepoint_field(&tracepoint, "leaf");
    require(leaf);
    assert_true(leaf->layout == TRACE_FIELD_REL_LOC && leaf->offset == 24 && leaf->is_text);
    assert_error(tracepoint_parse_format(&bad, "ID: 1\nfield:int x;"), USP_ERROR_FORMAT, "offset");
}

TEST(comparisons)
{
    static const char *const true_ones[] = {
        "delta == -3",    "delta<0",          "delta >= -3",     "flags > 0",
        "flags == -1",    "flags & 0x100",    "pointer > 1",     "common_pid == 07",
        "CPU == 5",       "comm == \"full\"", "comm != ful",     "path == '/etc/passwd'",
        "leaf == passwd", "path ~ \"*ss?d\"", "comm ~ '[e-g]*'", "comm ~ \"!a*\"",
    };
    CLEANUP(buffer_free) struct buffer negated = {0};
    for (size_t i = 0; i < ARRAY_SIZE(true_ones); i++) {
        negated.size = 0;
        buffer_printf(&negated, "!(%s)", true_ones[i]);
        if (!matches(true_ones[i]) || matches(buffer_text(&negated)))
            fail_msg("%s", true_ones[i]);
    }
    assert_false(matches("delta > -3 || delta != -3 || delta & 2 || path ~ passwd"));
    assert_false(matches_part("path ~ \"*\"", 40));
    assert_false(matches_part("pointer != 0", 12));
}

/* Writes a chain of && and || with no more brackets than chance adds, and gives its value. */
static bool write_expression(struct buffer *text, uint64_t *seed, unsigned depth)
{
    bool any = false, all = true;
    for (uint64_t left = 1 + random_below(seed, 4); left--;) {
        bool is_negated = random_below(seed, 3) == 0, value = random_below(seed, 2);
        buffer_put_text(text, is_negated ? "!" : "");
        if (depth && random_below(seed, 2)) {
            buffer_put_text(text, "(");
            value = write_expression(text, seed, depth - 1);
            buffer_put_text(text, ")");
        } else {
            buffer_put_text(text, value ? "flags&1" : "comm==x");
        }
        all &= value != is_negated;
        bool is_or = !left || random_below(seed, 2);
        any |= is_or && all;
        all |= is_or;
        buffer_put_text(text, !left ? "" : is_or ? " || " : "&&");
    }
    return any;
}

TEST(random_expressions_follow_the_precedence_of_c)
{
    CLEANUP(buffer_free) struct buffer text = {0};
    uint64_t seed = 1;
    for (int i = 0; i < 1000; i++) {
        text.size = 0;
        bool expected = write_expression(&text, &seed, 3);
        if (matches(buffer_text(&text)) != expected)
            fail_msg("%s", buffer_text(&text));
    }
}

TEST(mistakes_are_named)
{
    static const char *const cases[][2] = {
        {"fake == 1", "no field 'fake'; use delta, flags, pointer"},
        {"delta = 1", "expected ==, !=, <, <=, >, >=, & or ~ at '= 1'"},
        {"delta == ", "expected a number at the end"},
        {"delta == 1x", "expected a number"},
        {"flags == 65536", "does not fit in the 16 bits"},
        {"pointer == \"a\"", "a number or a pointer"},
        {"comm < a", "comm is text"},
        {"comm == \"a", "between quotes"},
        {"address == 1", "neither a number nor text"},
        {"(delta == 1", "closing bracket"},
        {"delta == 1 and flags == 1", "expected && or ||"},
        {"", "expected a field"},
    };
    struct trace_filter *filter;
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_error(compile(cases[i][0], &filter), USP_ERROR_USAGE, cases[i][1]);
    char deep[200] = {0};
    memset(deep, '(', sizeof(deep) - 1);
    assert_error(compile(deep, &filter), USP_ERROR_LIMIT, "64 deep");
}

RUN_TESTS(cmocka_unit_test(formats_are_parsed), cmocka_unit_test(comparisons),
          cmocka_unit_test(random_expressions_follow_the_precedence_of_c),
          cmocka_unit_test(mistakes_are_named))
