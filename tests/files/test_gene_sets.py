import gzip

import pandas as pd
import pytest

from cytepool.errors import InputError
from cytepool.files import read_gene_sets

SETS = {"TGF-β, early": ["NA", "007", "MX1"], "b": ["MX1", "ISG15"]}
PAIRS = pd.DataFrame(
    [(name, gene) for name, genes in SETS.items() for gene in genes], columns=["set", "gene"]
)
GMT = "TGF-β, early\thttp://a\tNA\t007\tMX1\nb\t\tMX1\tISG15\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("sets.gmt", GMT),
        ("sets.GMT.txt", "\ufeff# made by hand\r\n" + GMT.replace("\n", "\t\t\r\n\r\n")),
        ("sets.gmt", GMT.replace("TGF-β, early", '"TGF-β, early"').replace("MX1", "MX1 \tMX1") * 2),
        ("sets.csv", PAIRS.to_csv(index=False)),
        ("sets.csv", PAIRS.to_csv()),
        ("library.txt", GMT),
        ("table.gmt", PAIRS.to_csv(index=False, sep="\t")),
        ("table.gmt", PAIRS.to_csv(index=False, header=False, sep="\t")),
        ("sets.csv", PAIRS.to_csv(index=False).replace(" ", "\u00a0", 1) + "end,\n"),
        ("sets.tsv", PAIRS.to_csv(index=False, header=False, sep="\t")),
        ("sets.csv", PAIRS[["gene", "set"]].to_csv(index=False, header=["Gene", "module"], sep=";")),
        ("sets.csv", PAIRS.assign(weight=1).to_csv(index=False, header=["source", "target", "weight"])),
        ("sets.tsv", "pathway\tgenes\nTGF-β, early\tNA, 007, MX1\nb\tMX1;ISG15\n"),
    ],
)
def test_every_form_gives_the_same_sets(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_gene_sets(tmp_path / name) == SETS


def test_two_sets_of_one_name_are_both_read(tmp_path):
    (tmp_path / "sets.gmt").write_text(GMT + "b\tna\tCD4\n", encoding="utf-8")
    assert read_gene_sets(tmp_path / "sets.gmt") == SETS | {"b (2)": ["CD4"]}


def test_accents_have_one_spelling(tmp_path):
    (tmp_path / "sets.gmt").write_bytes("Sjo\u0308gren\tna\tMX1\n".encode())
    assert list(read_gene_sets(tmp_path / "sets.gmt")) == ["Sj\u00f6gren"]


def test_compressed_files_and_workbooks(tmp_path):
    (tmp_path / "sets.gmt.gz").write_bytes(gzip.compress(GMT.encode()))
    PAIRS.to_excel(tmp_path / "sets.xlsx", index=False)
    assert read_gene_sets(tmp_path / "sets.gmt.gz") == read_gene_sets(tmp_path / "sets.xlsx") == SETS


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("sets.gmt", "", "no set with a gene"),
        ("sets.gmt", GMT.replace("\t", ","), "line 1 is not .* with tabs"),
        ("sets.gmt", GMT.replace("b\t\t", 'b\t"open\t'), "line 2 .* quote"),
        ("sets.gmt", "a\tb\tc\nna\tna\tna\nx\ty\tz\n", "line 2 .* each set is a column"),
        ("sets.txt", "a\tfirst\tx\ty\nb\tsecond\tz\tw\n", "name the file .gmt"),
        ("sets.csv", "a,x,y\nb,x,y\nc,x,y\nd,x,y,z,v,w\n", "name the file .gmt"),
        ("sets.csv", "up,down\nMX1,CD4\nISG15,CD8A\n", "only sets of one gene"),
        ("sets.csv", "set,gene\na,x\n,y\n", "line 3 has the gene 'y' but no set"),
        ("sets.csv", "source,target,weight\na,x,1\na,y,-1\n", "line 3 has a negative weight"),
    ],
)
def test_bad_files_are_refused_with_the_cause(tmp_path, name, text, message):
    (tmp_path / name).write_bytes(text.encode())
    with pytest.raises(InputError, match=f"Cannot read .*{name}: .*{message}"):
        read_gene_sets(tmp_path / name)
