# Build from the repository's root: docker build --file services/deploy/Dockerfile .
FROM python:3.13-slim AS build
COPY . /source
WORKDIR /source
RUN python -m venv /opt/foretrail && /opt/foretrail/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.13-slim
COPY --from=build /opt/foretrail /opt/foretrail
COPY services/deploy/entrypoint /opt/foretrail/entrypoint
ENV PATH=/opt/foretrail/bin:$PATH
RUN chmod 755 /opt/foretrail/entrypoint \
    && /opt/foretrail/entrypoint --compile \
    && chmod -R a+rX /opt/foretrail/compiled \
    && useradd --uid 10001 --user-group --no-create-home foretrail \
    && install -d -m 700 -o foretrail -g foretrail /var/lib/foretrail
ENV FORETRAIL_HOST=0.0.0.0 FORETRAIL_PORT=8480 FORETRAIL_DATA=/var/lib/foretrail
USER 10001:10001
EXPOSE 8480
ENTRYPOINT ["/opt/foretrail/entrypoint"]
CMD ["serve"]
