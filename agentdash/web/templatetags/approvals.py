from django import template

from agentdash.web.approvals.marking import mark_text, mark_value

register = template.Library()
register.filter("marked", mark_text)
register.filter("value", mark_value)
