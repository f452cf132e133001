"""The robustness audit, which finds each model's worst-case F1 over attacks and budgets.

`study` runs the attacks. `worst_case` and `sanity_checks` aggregate and check its rows, and
`presentation` charts them. `report` is the result that callers receive.
"""
