SEEDS = [
    "_ZN24_$LT$T$u20$as$u20$Eq$GT$2eq17h0123456789abcdefE.llvm.1",
    "_RINvCs1234_7mycrate3fooTlRShEE",
    "_RNCNvCs1234_7mycrateu8gdel_5qa0",
    "_RNvXs_Cs1_1aINtB4_1SAhj4_FG_UKCRL0_eEuDNtB4_1Tp1XmEL_ENtB4_1U1f",
    "_RINvMCs1_1aNtB3_1S1fKb1_Kc61_Kln5_KpE",
    "_ZNSt6vectorIiSaIiEE9push_backEOi",
    "bool (anonymous namespace)::a::operator<< <int>(int)::{lambda()#1}::operator()() const",
]


def write_seeds(folder):
    for number, text in enumerate(SEEDS):
        (folder / str(number)).write_text(text)
