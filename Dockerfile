# llama.cpp's server image with tunemul in it. UNTRIED: this has never been built.
#
#   make tarball && docker build -t llama-tunemul .
#   docker run -v ~/models:/models -p 8080:8080 llama-tunemul -m /models/model.gguf
ARG BASE=ghcr.io/ggml-org/llama.cpp:server

FROM ${BASE} AS unpacked
COPY dist/tunemul-*-linux-*.tar.gz /tmp/
RUN mkdir /tunemul && tar -xf /tmp/tunemul-*-"$(uname -m)".tar.gz -C /tunemul --strip-components=1

FROM ${BASE}
COPY --from=unpacked /tunemul/lib/libggml-tunemul.so /app/libggml-cpu-tunemul.so
