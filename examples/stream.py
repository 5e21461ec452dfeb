"""Sends URLs to a stream, and prints their results: python3 stream.py AMQP_URL NAMESPACE STREAM URL..."""

import json
import sys

import pika  # type: ignore[import-untyped, unused-ignore]


def main(amqp: str, namespace: str, stream: str, *urls: str) -> None:
    with pika.BlockingConnection(pika.URLParameters(amqp)) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        # A service would declare a durable queue, so that results wait while it is down.
        results = channel.queue_declare("", exclusive=True).method.queue
        assert isinstance(results, str)
        channel.queue_bind(results, f"{namespace}.results", f"{stream}.#")
        waiting = {str(number): url for number, url in enumerate(urls)}
        for number, url in waiting.items():
            tag = pika.BasicProperties(correlation_id=number, delivery_mode=pika.DeliveryMode.Persistent)
            channel.basic_publish("", f"{namespace}.in.{stream}", url, tag, mandatory=True)
        for method, properties, body in channel.consume(results):
            assert method and method.delivery_tag and properties and body
            # A result may come twice.
            if url := waiting.pop(str(properties.correlation_id), ""):
                result = json.loads(body)
                print(url, result["outcome"], result.get("status"), result.get("title"))
            channel.basic_ack(method.delivery_tag)
            if not waiting:
                break


if __name__ == "__main__":
    main(*sys.argv[1:])
