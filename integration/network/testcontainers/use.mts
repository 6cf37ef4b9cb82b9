// Uses Testcontainers as a project's tests do, with no setting for the sandbox. The argument is an image with Perl.
import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";
import { GenericContainer, Network, Wait } from "testcontainers";

const image: string = process.argv[2];
const greeter = `$| = 1; $s = IO::Socket::INET->new(LocalPort => 7000, Listen => 5); print "ready\\n"; while ($c = $s->accept) { print $c "hello\\n"; close $c }`;

const network = await new Network().start();
const server = await new GenericContainer(image)
  .withCommand(["perl", "-MIO::Socket::INET", "-e", greeter])
  .withNetwork(network)
  .withNetworkAliases("greeter")
  .withExposedPorts(7000)
  .withCopyContentToContainer([{ content: "copied", target: "/note" }])
  .withWaitStrategy(Wait.forAll([Wait.forLogMessage("ready"), Wait.forListeningPorts()]))
  .start();
const [greeting] = await once(connect(server.getMappedPort(7000), server.getHost()), "data");
assert.equal(String(greeting), "hello\n");
assert.equal((await server.exec(["cat", "/note"])).output, "copied");

// The reaper, Ryuk, is a container that is given the engine's socket.
const client = await new GenericContainer(image)
  .withCommand(["sleep", "600"])
  .withNetwork(network)
  .withBindMounts([{ source: "/var/run/docker.sock", target: "/var/run/docker.sock" }])
  .start();
assert.equal((await client.exec(["bash", "-c", "cat </dev/tcp/greeter/7000"])).output, "hello\n");
assert.equal((await client.exec(["curl", "-s", "--unix-socket", "/var/run/docker.sock", "http://engine/_ping"])).output, "OK");

await Promise.all([client.stop(), server.stop()]);
await network.stop();
console.log("passed");
