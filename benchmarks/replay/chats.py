"""What Granite is asked. Each chat changes its topic at every turn."""

CHATS = {
    # The policy's constants were chosen on this one.
    "tuning": (
        "Write a short story about a lighthouse keeper who finds a letter in a bottle.",
        "Write a Python class for a binary search tree, with insert, search and delete.",
        "A train covers 180 km in 2 hours, and then 240 km in 4 hours. Find its mean speed, and "
        "then solve 3x^2 - 12x + 9 = 0. Show every step.",
        "Explique en français, et en détail, comment préparer une soupe à l'oignon.",
        "Here are the notes of a meeting. Sales in the north fell by a tenth in March, because two "
        "large customers put off their orders. The warehouse will move in June, and Priya will "
        "find a haulier before then. The new website is three weeks late. Nobody has yet priced "
        "the service contracts, and the auditors arrive on the ninth. Write an email to the staff "
        "that sums this up and says who must do what.",
        "How does the immune system tell the body's own cells from a virus?",
        "Give me a JSON array of five fictional books, with title, author, year and genres.",
        "What caused the fall of the Western Roman Empire?",
    ),
    "held-out": (
        "Plan three days in Lisbon for a family with two small children.",
        "Prove by induction that the sum of the first n cubes is (n(n+1)/2)^2.",
        "Erkläre ausführlich auf Deutsch, wie eine Wärmepumpe funktioniert.",
        "This C function crashes now and then:\n\nchar *join(const char *a, const char *b) {\n"
        "    char *s = malloc(strlen(a) + strlen(b));\n    strcpy(s, a);\n    strcat(s, b);\n"
        "    return s;\n}\n\nFind the bugs, correct them, and write a main function to test it.",
        "Write a poem of six stanzas about a river in winter.",
        "What is the difference between a bond and a share, and how do interest rates move them?",
        "Write the SQL tables for a library's loans, and a query for the ten most borrowed books.",
        "请用中文详细介绍一下中国茶文化的历史。",
    ),
}
