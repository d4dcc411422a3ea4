"""Consolidation: merging routine, shedding attachments, and finding insights and procedures."""
