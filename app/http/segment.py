"""The webhook for Segment."""

from app.http.routing import Routes

routes = Routes("Events")
