"""What the comparison with controls and its report share. It stands apart so that a report need not load SciPy."""

FALSE_ALARMS = 0.05  # of healthy samples, over all types and groups
# Why a sample's calls are all uncertain; or else its status is COMPARED.
COMPARED, FAILED, UNLIKE, TOO_FEW_CONTROLS = "compared", "failed", "unlike the controls", "too few controls"
# Why one type's call is.
TOO_FEW_READS, RELATIVE, INSENSITIVE, CONVERSION = "too few reads", "relative", "high limit", "conversion"
