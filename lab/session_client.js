// The sessions of `session_clients.mqtt_js`, one after another. The plan comes on standard input.
const mqtt = require("mqtt");
const plan = JSON.parse(require("fs").readFileSync(0));
const BROKEN_OFF = 2;

async function play(session) {
  const client = mqtt.connect(plan.url, {
    clientId: session.client_id,
    username: session.user,
    password: session.password,
    protocolVersion: session.version,
    maxVersion: plan.tls,
    rejectUnauthorized: false,
    reconnectPeriod: 0,
  });
  client.on("error", () => {});
  client.on("connect", async () => {
    for (const body of session.bodies) {
      await client.publishAsync("plant/test", body, { qos: session.qos });
    }
    if (session.ending === BROKEN_OFF) client.stream.write(Buffer.from(session.malformed, "hex"));
    else client.end();
  });
  await new Promise((resolve) => client.on("close", resolve));
  client.end(true);
}

(async () => {
  for (const session of plan.sessions) await play(session);
})();
