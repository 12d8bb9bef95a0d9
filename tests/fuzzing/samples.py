"""Valid files that form the seed corpus of the fuzzers."""

import gzip
import io
import zipfile

from tests.support import ROOT

# A half adder in each format.
ADDERS = {
    "aag": "aag 7 2 0 2 3\n2\n4\n12\n14\n12 7 15\n6 3 5\n14 2 4\ni0 a\ni1 b\no0 s\no1 c\nc\nhi\n",
    "bench": "# sum\nINPUT(a)\nINPUT(b)\nOUTPUT(s)\nOUTPUT(c)\ns = XOR(a, b)\nc = AND(a, b)\n",
    "blif": ".model m\n.inputs a \\\n b\n.outputs s c\n.names a b s\n01 1\n10 1\n"
    ".names a b c\n0- 0\n-0 0\n.end\n",
    "pla": ".i 2\n.o 2\n.ilb a b\n.ob s c\n.p 3\n01 10\n10 10\n11 01\n.e\n",
}
TEXT_SAMPLES = {
    "aiger": [
        ADDERS["aag"],
        "aag 3 1 1 1 1 1 1\n2\n4 7 1\n4\n6\n3\n6 2 5\ni0 d\nl0 q\nb0 e\nc0 f\n",
        "aig 4 2 1 1 1\n9 0\n8\n\x02\x04i0 a\no0 y\nc\nhi\n",
    ],
    "blif": [
        ADDERS["blif"],
        ".model t\n.inputs x\n.outputs c\n.clock k\n.subckt m a=x b=q s=d c=c\n.latch d q re k 2\n"
        ".start_kiss\n.end_kiss\n.conn x z\n.exdc\n.names x c\n1 1\n.end\n" + ADDERS["blif"],
    ],
    "bench": [
        ADDERS["bench"],
        "INPUT(a)\nOUTPUT(y)\nq = DFF(y)\ny = LUT 0xe8 ( a, q, n )\nn = NOT(v)\nv = vdd\n",
    ],
    "pla": [
        ADDERS["pla"],
        ".i 3\n.o 2\n.ilb a\nb c\n.type fr\n.phase 01\n0-1|1~\n2 1\n0 -4\n.end\n",
    ],
    "verilog": [
        "module h(input a, b, output s, c); assign {c, s} = a + b; endmodule\n",
        "module t(k, a, q); input k; input [1:0] a; output reg q; wire w; xor(w, a[0], a[1]);\n"
        "always @(posedge k) case (a) 0: q <= w; default: q <= ~q; endcase endmodule\n",
        "module z(input e, a, inout p, output y); assign p = e ? a : 1'bz, y = p; endmodule\n",
    ],
    "table": [
        "a,b,y\n0,0,1.5\n0,1,2\n1,0,NA\n1,1,-4e2\n",
        'Runs\n\na;b;note;y\nV;V;;s\non;-1;"x;y";1.234,5\noff;+1;;2,5\non;1;z;3\n',
        "bits\ty\n'001\tyes\n0b010\tno\n1 1 1\tyes\n",
        "id,codec,n,y,rss\n1,av1,2,1.5,7\n2,vp9,4,2,8\n3,xz,8,3,1\n4,xz,2,NA,5\n5,AV1,4,9,2\n"
        "6,vp9,8,4,3\n7,av1,8,5,4\n",
        "seq,p,y\nAAC,A,1\nAGT,A,2\nCGC,C,3\nCAT,C,4\nTGT,T,5\n,T,6\n",
        "a,b,,y,d\n0,X,,Z,01\n1,0,,-,1X\n1,1,,1,Z\n",
        "# c\na s[4..0] | y q[1..0]\n~~~\n0 1x | 1 2\n1 0---- | z x\n",
        '"s[1..0]",,"|","y"\n0,-,"|",1\n1,1,"|",1\n',
    ],
    "level_rows": ["codec,n\nav1,2\nxz,3.5\n", "xz;1\nAV1;4\n", "seq\nAC\nGT\n", "AC\nCC\n"],
    "levels": ['{"codec": ["vp9", "=av1"], "n": [1, 2.5, 4], "on": [true, false]}', '["AC", [1]]'],
    "result_sheet": [
        "codec,n,y\n'av1,2,1.5\nxz,4.0000001,failed\n",
        "seq;y\nAC;1,5\nGT;#DIV/0!\n",
        "x0\tx1\ty\n0\t1\ttrue\n1\t1\tno\n",
    ],
    "dump": ["\x01\x03\x00\x02\x05\x07\x04\x06"],
    "rows": [
        "010\n1 1 0\n# c\n",
        "c,id,a,b\n1,7,off,1\n0,8,on,0\n",
        "bits;k\n001;x\n010;y\n111;z\n",
    ],
    "combinations": ["a=1,b=0\n# never\nc = 1; 0=0\n", '"a=1 b=1",\n'],
    "replies": ["101\n011\n", "0.5 -2\n1e3; 4\n", "1\n0\n", "1Z\n01\n", "z 1\n0 1\n"],
}


def build_workbook():
    """Return an uncompressed xlsx file, so that a mutated byte changes the XML."""
    from openpyxl import Workbook

    workbook = Workbook()
    compressed = io.BytesIO()
    uncompressed = io.BytesIO()
    for row in (["a", "b", "y"], [0, "on", 1.5], [1, "off", 2], [True, "on", None]):
        workbook.active.append(row)
    workbook.save(compressed)
    with zipfile.ZipFile(compressed) as source, zipfile.ZipFile(uncompressed, "w") as target:
        for name in source.namelist():
            if "theme" not in name and "docProps" not in name:
                target.writestr(zipfile.ZipInfo(name), source.read(name))
    return uncompressed.getvalue()


def load_samples(reader):
    reader = reader.removesuffix("_examples")
    if reader in TEXT_SAMPLES:
        return [text.encode() for text in TEXT_SAMPLES[reader]]
    if reader == "spreadsheet":
        return [build_workbook()]
    if reader == "compressed_table":
        return [gzip.compress(sample, 0, mtime=0) for sample in load_samples("table")[:2]]
    pattern = {
        "model": "*.json",
        "journal": "*.journal",
        "categorical_model": "categorical/*.json",
        "session": "categorical/*.journal",
    }[reader]
    paths = sorted((ROOT / "tests/data").glob(pattern))
    return [path.read_bytes() for path in paths if not path.stem.endswith("-expected")]
