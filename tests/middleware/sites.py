"""One small site in each framework, for real servers to load. SITE holds the middleware's options, or `null`."""

import json
import os
import time

SITE = json.loads(os.environ.get("SITE", "{}"))
OPTIONS = SITE.get("options")
CHUNKS = [b"<p>one</p>", b"<p>two</p>"]


def slow_chunks():
    """The second chunk waits until the test has seen the first."""
    yield CHUNKS[0]
    while not os.access("go-on", os.F_OK):
        time.sleep(0.01)
    yield CHUNKS[1]


def fastapi_site():
    from contextlib import asynccontextmanager

    from fastapi import APIRouter, FastAPI, Request, WebSocket
    from fastapi.responses import HTMLResponse, StreamingResponse
    from starlette.middleware.sessions import SessionMiddleware

    from foretrail_middleware.asgi import ForetrailMiddleware

    @asynccontextmanager
    async def lifespan(app):
        yield {"greeting": "started"}
        print("the lifespan ended", flush=True)

    app, shop = FastAPI(lifespan=lifespan, default_response_class=HTMLResponse), FastAPI()
    orders = APIRouter(default_response_class=HTMLResponse)
    app.get("/plain")(lambda: "plain")
    app.get("/stream")(lambda: StreamingResponse(slow_chunks(), media_type="text/html"))
    app.get("/broken")(lambda: 1 / 0)
    orders.get("/{number}")(lambda number: "order")

    @app.get("/login")
    def login(request: Request):
        request.session["user_id"] = 1
        return "welcome"

    @app.get("/me")
    def me(request: Request):
        return str(request.session.get("user_id"))

    @app.websocket("/socket")
    async def socket(websocket: WebSocket):
        await websocket.accept()
        await websocket.send_text(f"{websocket.state.greeting} {await websocket.receive_text()}")
        await websocket.close()

    shop.include_router(orders, prefix="/orders")
    app.mount("/shop", shop)
    if OPTIONS is not None:
        app.add_middleware(ForetrailMiddleware, **OPTIONS)
    app.add_middleware(SessionMiddleware, secret_key="test")
    return app


def flask_site():
    from flask import Flask, session
    from werkzeug.middleware.dispatcher import DispatcherMiddleware

    from foretrail_middleware.wsgi import ForetrailMiddleware

    app, shop = Flask("site"), Flask("shop")
    app.secret_key = "test"
    app.add_url_rule("/plain", "plain", lambda: "plain")
    app.add_url_rule("/stream", "stream", slow_chunks)
    app.add_url_rule("/broken", "broken", lambda: 1 / 0)
    app.add_url_rule("/login", "login", lambda: session.update(_user_id="1") or "welcome")
    app.add_url_rule("/me", "me", lambda: str(session.get("_user_id")))
    shop.add_url_rule("/orders/<int:number>", "order", lambda number: "order")
    app.wsgi_app = DispatcherMiddleware(app.wsgi_app, {"/shop": shop})
    if OPTIONS is not None:
        app.wsgi_app = ForetrailMiddleware(app.wsgi_app, **OPTIONS)
    if SITE.get("warm_up"):
        app.test_client().get("/plain?before-fork")
    return app


urlpatterns = []


def count_queries(get_response):
    """Logs each request's SQL once Django has closed it."""
    from django.db import connection

    def middleware(request):
        connection.force_debug_cursor = True
        response = get_response(request)
        response._resource_closers.append(request.close)
        response._resource_closers.append(lambda: print("SQL", request.path, len(connection.queries_log), flush=True))
        return response

    return middleware


def django_site():
    import django
    from django.conf import settings

    middleware = [
        "django.middleware.http.ConditionalGetMiddleware",
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
    ]
    if OPTIONS is not None:
        middleware.insert(SITE.get("place", 0), "foretrail_middleware.django.ForetrailMiddleware")
    if SITE.get("count_queries"):
        middleware.insert(0, f"{__name__}.count_queries")
    settings.configure(
        SECRET_KEY="test",
        ALLOWED_HOSTS=["*"],
        ROOT_URLCONF=__name__,
        INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes", "django.contrib.sessions"],
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": f"site-{os.getpid()}.sqlite"}},
        SESSION_ENGINE=f"django.contrib.sessions.backends.{SITE.get('sessions', 'db')}",
        MIDDLEWARE=middleware,
        FORETRAIL=OPTIONS or {},
    )
    django.setup()

    from django.contrib.auth import login, logout
    from django.contrib.auth.models import User
    from django.contrib.sessions.models import Session
    from django.db import connection
    from django.http import HttpResponse, StreamingHttpResponse
    from django.urls import include, path, re_path

    with connection.schema_editor() as editor:
        editor.create_model(User)
        editor.create_model(Session)
    User.objects.create(username="first")
    connection.close()

    def page(view):
        return lambda request, **_: HttpResponse(str(view(request)))

    async def async_chunks():
        from asgiref.sync import sync_to_async

        chunks = slow_chunks()
        for _ in CHUNKS:
            yield await sync_to_async(next)(chunks)

    def stream(request):
        return StreamingHttpResponse(async_chunks() if hasattr(request, "scope") else slow_chunks())

    urlpatterns[:] = [
        path("plain", page(lambda request: "plain")),
        path("stream", stream),
        path("broken", page(lambda request: 1 / 0)),
        path("basket", page(lambda request: request.session.update({"changed": time.time()}))),
        path("login", page(lambda request: login(request, User.objects.get()))),
        path("logout", page(logout)),
        path("me", page(lambda request: request.user.pk)),
        path("shop/", include([re_path(r"^orders/(?P<number>\d+)$", page(lambda request: "order"))])),
    ]


def django_wsgi_site():
    from django.core.handlers.wsgi import WSGIHandler

    django_site()
    return WSGIHandler()


def django_asgi_site():
    from concurrent.futures import ThreadPoolExecutor

    from django.core.handlers.asgi import ASGIHandler

    with ThreadPoolExecutor() as outside_the_loop:
        outside_the_loop.submit(django_site).result()
    return ASGIHandler()
