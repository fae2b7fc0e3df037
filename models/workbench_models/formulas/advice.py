"""What to write instead of the notation of R, brms, lme4, mgcv and Bambi that formulas lack."""

from workbench_models.formulas.syntax import Node

_OWN_MODEL = "give wb.fit a PyMC model"
_BINOMIAL = "For successes out of trials, write {0} alone, in the binomial family with trials=."
_RATE = "For a count over an exposure, use the poisson family: {0} ~ … + offset(log({1}))."
_NEW_COLUMN = "Add it to the data as a column, and name that."
_SEVERAL = "For several outcomes, fit a model to each."

# By function. {0} and {1} stand for the columns that the expression reads.
_OUTCOME_ADVICE = {
    "trials p prop proportion": _BINOMIAL,
    "cbind": f"{_BINOMIAL} {_SEVERAL}",
    "c mvbind": _SEVERAL,
    "Surv cens censored": "Write {0} alone, in the weibull or lognormal family, whose event= "
    f"names a column that is true where the event was seen. For other censoring, "
    f"{_OWN_MODEL} with pm.Censored.",
    "trunc truncated constrained": f"For a truncated outcome, {_OWN_MODEL} with pm.Truncated.",
    "weights weighted": "Rows take no weights. If they count repeats, repeat the rows: "
    "data.loc[data.index.repeat(data[{1!r}])].reset_index(drop=True).",
    "se": f"For known standard errors, {_OWN_MODEL} with them in its sigma.",
    "mi": f'To impute, {_OWN_MODEL}. Or leave the rows out with missing="drop".',
    "rate": _RATE,
    "subset": "Select the rows in the data frame.",
    "thres cat": "Write {0} alone, and list its classes in the ordinal family's classes=.",
    "C factor as.factor ordered as.ordered": "Write {0} alone: the logistic, categorical and "
    "ordinal families read it as classes.",
    "scale center standardize": "Write {0} alone: the default priors adapt to its scale.",
}
_TERM_ADVICE = {
    "lo cr cs rcs pspline": "For a smooth curve, write s({0}).",
    "s": "A smooth is a whole term. Put any arithmetic inside it, as in s(log({0})).",
    "te ti t2": "For a smooth surface, write ns({0}, df=3) * ns({1}, df=3).",
    "gp hsgp": f"Write the smooth s({{0}}), or {_OWN_MODEL} with pm.gp.",
    "factor as.factor ordered as.ordered mo S": "For a factor, write C({0}).",
    "relevel T": 'To choose the reference level, write C({0}, reference="label").',
    "standardize": "Write scale({0}).",
    "Q": "Put the column's name in backticks, as in `blood pressure`.",
    "interaction": "Write {0}:{1}.",
    "Error frailty cluster re": "For effects that vary by group, write (1 | {0}).",
    "ar ma arma me mi": f"For that, {_OWN_MODEL} in place of the formula.",
}


def outcome_advice(left: Node) -> str:
    """What to do about a left-hand side that is not a plain column."""
    while left.parts and (left.kind, left.value) in (("bracket", ""), ("call", "I")):
        left = left.parts[0]
    names = _column_names(left)
    call = left.parts[1] if left.is_operator("|") else left
    call = call.parts[0] if call.kind == "sum" and call is not left else call
    if advice := _look_up(call, _OUTCOME_ADVICE):
        return advice.format(*names)
    if left.is_operator("|", "~"):
        return "Put only its name before the one ~, and terms or (1 | g) after it."
    if left.is_operator("/") and len(set(left.names())) > 1:
        return f"{_BINOMIAL} {_RATE} For any other ratio, add a column.".format(*names)
    if left.is_operator("==") and left.parts[0].kind == "name":
        return (
            f"If it has two classes, write {names[0]} alone and give positive=; else add a column."
        )
    if left.kind == "sum" and all(part.kind == "name" for part in left.parts):
        return f"For their sum, add a column to the data. {_SEVERAL}"
    if left.kind == "call" and left.value in ("log", "log2", "log10", "log1p"):
        if left.value != "log1p" and [part.kind for part in left.parts[:1]] == ["name"]:
            return f"Write {names[0]} alone, with the lognormal family."
        return f"{_NEW_COLUMN} For counts with zeros, the negative_binomial family needs no log."
    return _NEW_COLUMN


def term_advice(node: Node) -> str:
    """What to write instead of another library's function, or "" if it is not a known one."""
    if node.kind == "text":
        return "Put a column's name in backticks. To compare labels, add the result as a column."
    return _look_up(node, _TERM_ADVICE).format(*_column_names(node))


def smooth_advice(node: Node) -> str:
    """What to write instead of mgcv's further arguments to ``s``, or "" if it has none."""
    keywords = {p.parts[0].label: p.parts[1] for p in node.parts if p.is_operator("=")}
    if "bs='re'" in map(str, node.parts):
        return term_advice(Node("call", "re", node.parts))
    if len(set(node.names())) > 1 and any(Node("list", parts=node.parts[1:]).names()):
        return term_advice(Node("call", "te", node.parts))
    if "by" in keywords:
        x, by = node.parts[0], keywords["by"]
        return f"For a curve that depends on {by}, write {by} * s({x})."
    return ""


def _look_up(node: Node, advice: dict[str, str]) -> str:
    function = node.value.removeprefix("resp_") if node.kind == "call" else None
    return next((text for names, text in advice.items() if function in names.split()), "")


def _column_names(node: Node) -> list[str]:
    """The columns that a node reads as they are typed, padded with two stand-ins."""
    return [*(str(Node("name", name)) for name in dict.fromkeys(node.names())), "x", "z"]
