"""R's functions that a script's run records: those with an equal in Python, and those without."""

COMPAT = {
    "edgeR": (
        "DGEList readDGE filterByExpr calcNormFactors normLibSizes cpm rpkm aveLogCPM sumTechReps voomLmFit"
    ),
    "limma": (
        "voom voomWithQualityWeights vooma arrayWeights duplicateCorrelation lmFit makeContrasts "
        "contrasts.fit eBayes treat squeezeVar topTable topTreat decideTests normalizeBetweenArrays "
        "normalizeQuantiles normalizeCyclicLoess removeBatchEffect avereps ids2indices camera cameraPR fry "
        "plotMDS residuals.MArrayLM fitted.MArrayLM"
    ),
    "variancePartition": (
        "voomWithDreamWeights dream makeContrastsDream getContrast eBayes topTable getTreat "
        "fitExtractVarPartModel fitVarPartModel extractVarPart sortCols canCorPairs colinearityScore "
        "calcVarPart residuals residuals.MArrayLM2 vcov diffVar mvTest varPartConfInf"
    ),
}
"""The functions of `cytepool.compat`, by R's names."""

METHODS = {
    "lme4": (
        "summary.merMod anova.merMod fixef.merMod ranef.merMod VarCorr.merMod confint.merMod predict.merMod "
        "fitted.merMod residuals.merMod logLik.merMod sigma.merMod vcov.merMod coef.merMod isSingular"
    ),
    "lmerTest": "summary.lmerModLmerTest anova.lmerModLmerTest ranova rand",
    "car": "Anova",
    "emmeans": (
        "emmeans lsmeans pairs.emmGrid contrast.emmGrid summary.emmGrid confint.emmGrid test.emmGrid "
        "pairs.emm_list contrast.emm_list summary.emm_list confint.emm_list test.emm_list"
    ),
}
"""What is asked of a fitted `lmer` model."""

UNPORTED = {
    **dict.fromkeys([*COMPAT, *METHODS], "*"),
    **dict.fromkeys(["sva", "RUVSeq", "DESeq2", "dreamlet", "zenith", "pbkrtest", "glmmTMB"], "*"),
    "lme4": "* drop1.merMod profile.merMod simulate.merMod",
    "lmerTest": "* drop1.lmerModLmerTest step.lmerModLmerTest",
    "car": "linearHypothesis",
    "emmeans": "* rbind.emmGrid rbind.emm_list rbind.summary_emm update.emmGrid update.emm_list",
    "multcomp": "glht cld",
    "nlme": "lme gls",
}
"""Steps that have no equal. "*" is every other function of a package, unless it is harmless."""

HARMLESS = (
    "[Pp]lot|[Vv]enn|[Hh]eatmap|^coolmap|^qq|^emmip|^pwpp|^gg|^read|^write|^as[._]|^is[._]|^get|Control$|"
    "^strsplit2$|^removeExt$|^alias2Symbol|^nonEstimable$|^makeUnique$|^trimWhiteSpace$|^printHead$|"
    "^modelMatrix$|Guide$|_options?$|^changeLog$|bars$|^ngrps$|^sigma$|^show$|^summary$|^dummy$|"
    "^(fixef|ranef|VarCorr|contrast|test|step|counts|design)$"
)
"""Functions that draw, read, write, look up or only dispatch."""

READERS = {
    "utils": "read.table",
    "readr": "read_csv read_csv2 read_tsv read_delim read_table",
    "data.table": "fread",
    "readxl": "read_excel read_xlsx",
}

_ROLES = {
    "function": COMPAT,
    "method": METHODS | {"stats": "p.adjust"},
    "lmer method": {"stats": "AIC BIC"},
    "model": {"lme4": "lmer", "lmerTest": "lmer"},
    "design": {"stats": "model.matrix"},
    "unported": UNPORTED,
    "reader": READERS,
    "source": {"base": "source"},
}

TRACED = [
    (package, name, role)
    for role, packages in _ROLES.items()
    for package, names in packages.items()
    for name in names.split()
]
"""The package, the name and the role of each function that the recorder follows."""
