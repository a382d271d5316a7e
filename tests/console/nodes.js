// A cluster, seen through a node other than 0: a third one goes and comes back.

const assert = require("node:assert/strict");
const { checkPage, please, region, see, visit } = require("./visit.js");

void visit(async (page) => {
  await page.getByRole("link", { name: "Nodes", exact: true }).click();
  const cluster = region(page, "Cluster");
  await see(cluster, "3 nodes");
  assert.equal(await cluster.getByText("Running").count(), 3);

  please("stop node 2");
  await see(region(page, "Needs attention"), "Node 2");
  await see(cluster, "Unreachable");
  await see(page.getByRole("alert"), "The server takes no writes");
  await checkPage(page);

  please("start node 2");
  await region(page, "Needs attention").waitFor({ state: "detached" });
});
