"""The works that a methods paragraph may cite, by the words that cite them."""

REFERENCES = {
    "Anders and Huber 2010": "Anders S, Huber W (2010). Differential expression analysis for sequence count "
    "data. Genome Biology 11, R106.",
    "Bell and McCaffrey 2002": "Bell RM, McCaffrey DF (2002). Bias reduction in standard errors for linear "
    "regression with multi-stage samples. Survey Methodology 28, 169-181.",
    "Benjamini and Hochberg 1995": "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a "
    "practical and powerful approach to multiple testing. Journal of the Royal Statistical Society B 57, "
    "289-300.",
    "Benjamini and Yekutieli 2001": "Benjamini Y, Yekutieli D (2001). The control of the false discovery "
    "rate in multiple testing under dependency. Annals of Statistics 29, 1165-1188.",
    "Bolstad et al. 2003": "Bolstad BM, Irizarry RA, Astrand M, Speed TP (2003). A comparison of "
    "normalization methods for high density oligonucleotide array data based on variance and bias. "
    "Bioinformatics 19, 185-193.",
    "Bullard et al. 2010": "Bullard JH, Purdom E, Hansen KD, Dudoit S (2010). Evaluation of statistical "
    "methods for normalization and differential expression in mRNA-Seq experiments. BMC Bioinformatics 11, "
    "94.",
    "Chen et al. 2016": "Chen Y, Lun ATL, Smyth GK (2016). From reads to genes to pathways: differential "
    "expression analysis of RNA-Seq experiments using Rsubread and the edgeR quasi-likelihood pipeline. "
    "F1000Research 5, 1438.",
    "Hoffman and Roussos 2021": "Hoffman GE, Roussos P (2021). Dream: powerful differential expression "
    "analysis for repeated measures designs. Bioinformatics 37, 192-201.",
    "Hoffman and Schadt 2016": "Hoffman GE, Schadt EE (2016). variancePartition: interpreting drivers of "
    "variation in complex gene expression studies. BMC Bioinformatics 17, 483.",
    "Hoffman et al. 2026": "Hoffman GE et al. (2026). Efficient differential expression analysis of "
    "large-scale single cell transcriptomics data using dreamlet. Nature Communications 17, 9597.",
    "Hoffman and Roussos 2025": "Hoffman GE, Roussos P (2025). Fast, flexible analysis of differences in "
    "cellular composition with crumblr. bioRxiv, doi:10.1101/2025.01.29.635498.",
    "Holm 1979": "Holm S (1979). A simple sequentially rejective multiple test procedure. Scandinavian "
    "Journal of Statistics 6, 65-70.",
    "Kenward and Roger 1997": "Kenward MG, Roger JH (1997). Small sample inference for fixed effects from "
    "restricted maximum likelihood. Biometrics 53, 983-997.",
    "Law et al. 2014": "Law CW, Chen Y, Shi W, Smyth GK (2014). voom: precision weights unlock linear model "
    "analysis tools for RNA-seq read counts. Genome Biology 15, R29.",
    "Liu et al. 2015": "Liu R et al. (2015). Why weight? Modelling sample and observational level "
    "variability improves power in RNA-seq analyses. Nucleic Acids Research 43, e97.",
    "McCarthy and Smyth 2009": "McCarthy DJ, Smyth GK (2009). Testing significance relative to a fold-change "
    "threshold is a TREAT. Bioinformatics 25, 765-771.",
    "Phipson et al. 2016": "Phipson B, Lee S, Majewski IJ, Alexander WS, Smyth GK (2016). Robust "
    "hyperparameter estimation protects against hypervariable genes and improves power to detect "
    "differential expression. Annals of Applied Statistics 10, 946-963.",
    "Ritchie et al. 2006": "Ritchie ME et al. (2006). Empirical array quality weights in the analysis of "
    "microarray data. BMC Bioinformatics 7, 261.",
    "Robinson and Oshlack 2010": "Robinson MD, Oshlack A (2010). A scaling normalization method for "
    "differential expression analysis of RNA-seq data. Genome Biology 11, R25.",
    "Satterthwaite 1946": "Satterthwaite FE (1946). An approximate distribution of estimates of variance "
    "components. Biometrics Bulletin 2, 110-114.",
    "Smyth 2004": "Smyth GK (2004). Linear models and empirical Bayes methods for assessing differential "
    "expression in microarray experiments. Statistical Applications in Genetics and Molecular Biology 3, "
    "Article 3.",
    "Smyth et al. 2005": "Smyth GK, Michaud J, Scott HS (2005). Use of within-array replicate spots for "
    "assessing differential expression in microarray experiments. Bioinformatics 21, 2067-2075.",
}
