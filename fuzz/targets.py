"""Every target that runs inside the fuzzer's own process."""

from fuzz import documents, files, translation

TARGETS = translation.TARGETS | documents.TARGETS | files.TARGETS
