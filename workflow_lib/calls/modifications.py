"""Which modification a file counts. 5hmC alone must never pass for 5mC."""

import re
from pathlib import Path

from workflow_lib.errors import InputError
from workflow_lib.files import StrPath

CODES = (b"m", b"C", b"5mC", b"5mc", b"27551", b"modC")  # of 5mC, and of any modified C
# The SAM specification's letters and ChEBI numbers, and the names that modbam2bed and biomodal give them.
_OTHER_CODES = re.compile(
    rb"((C\+)?[hfc]|[Haogebn]|7679[234]|21839|28871|mod[AGTUN])(,.*)?"
    rb"|(?i:(5-?)?(hmC|fC|caC|hmU)|6mA|m6A|4mC|(5-?)?hydroxy[a-z]*)([,_:]C[GHp]\w*.*)?"
)
# biomodal writes one file for each modification, alike but for this word. A sample may well be called HMC.
_HMC_FILE = re.compile(r"(^|[._])5?hmc_(cxreport|bismark\.|bedmethyl|quant)|\.5?hm[cC]\.")
GIVE_5MC = "Give the calls of 5mC, or of 5mC and 5hmC together (modC), which is what bisulfite measures."


def is_other_code(code: bytes) -> bool:
    """Of a bedMethyl's name column."""
    return bool(_OTHER_CODES.fullmatch(code))


def is_other_modification(heading: str) -> bool:
    words = set(re.split(r"[^a-z0-9]+", heading))
    return bool(words & {"hmc", "5hmc", "6ma", "4mc"}) and not words & {"mc", "5mc"}


def only_other_codes(path: StrPath, codes: set[bytes]) -> InputError:
    names = sorted({re.sub(r"^h(mC)?\b", "5hmC", code.decode(errors="replace")) for code in codes})
    return InputError(f"{path} has rows for the modification {', '.join(names[:5])}, but none for 5mC. {GIVE_5MC}")


def refuse_hmc_name(path: StrPath) -> None:
    """For formats whose rows do not say what they count."""
    if _HMC_FILE.search(name := Path(path).name) and not re.search(r"(?i)[._]5?mc[._]", name):
        raise InputError(f"{path} holds 5hmC, by its name. {GIVE_5MC} If it does hold those, rename it.")
