"""Every route of the recommender."""

from rensou_services.dashboard import routes as dashboard
from rensou_services.recommender.routes import (
    atom,
    clusters,
    graph,
    library,
    rank,
    recommendations,
    status,
)

ROUTERS = [
    recommendations.router,
    atom.router,
    rank.router,
    library.router,
    clusters.router,
    graph.router,
    status.router,
    dashboard.router,
]
