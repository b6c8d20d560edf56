"""This package decides who may do what: runs, callers, policy, rules, grants, approvals and the audit."""
