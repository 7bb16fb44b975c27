FROM python:3.11-slim AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN python -m venv /opt/nextbuy
ENV PATH=/opt/nextbuy/bin:$PATH
WORKDIR /source

# torch comes first and from its CPU index: the default build adds gigabytes of CUDA libraries.
COPY constraints.txt ./
RUN pip install --no-deps --constraint constraints.txt --index-url https://download.pytorch.org/whl/cpu torch

COPY pyproject.toml README.md ./
COPY app app
COPY engine engine
COPY models models
COPY store store
COPY training training
RUN pip install --constraint constraints.txt .


FROM python:3.11-slim
RUN useradd --uid 10001 --home-dir /data --create-home nextbuy && chmod 700 /data
COPY --from=build /opt/nextbuy /opt/nextbuy
ENV PATH=/opt/nextbuy/bin:$PATH
ENV NEXTBUY_DATA_DIR=/data HF_HOME=/data/huggingface NUMBA_CACHE_DIR=/data/numba
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
CMD ["nextbuy", "serve", "--host", "0.0.0.0"]
