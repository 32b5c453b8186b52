// Filters the tiles and the list of Nodes together, and opens the Node that a link leads to.
const text = document.getElementById("text");
const topic = document.getElementById("topic");
const shown = document.getElementById("shown");
const tiles = new Map(Array.from(document.querySelectorAll(".group a"), (tile) => [tile.getAttribute("href"), tile]));
const nodes = Array.from(document.querySelectorAll("#nodes > details"), (details) => ({
  details,
  tile: tiles.get(`#${details.id}`),
  topics: details.dataset.topics.split(" ").filter(Boolean),
  // The reasons are left out, since they name every network on every Node.
  words: Array.from(details.querySelectorAll("summary > *, .present"), (part) => part.textContent.toLowerCase()).join(" "),
}));

function hasTopic(node) {
  if (topic.value === "flagged") return node.topics.length > 0;
  return topic.value === "" || node.topics.includes(topic.value);
}

function filter() {
  const terms = text.value.toLowerCase().split(/\s+/).filter(Boolean);
  let count = 0;
  for (const node of nodes) {
    const isShown = hasTopic(node) && terms.every((term) => node.words.includes(term));
    node.details.hidden = !isShown;
    node.tile.hidden = !isShown;
    if (isShown) count += 1;
  }
  for (const group of document.querySelectorAll(".group")) {
    group.hidden = !group.querySelector("a:not([hidden])");
  }
  document.getElementById("none").hidden = count > 0;
  shown.value = `${count} of ${shown.dataset.total} Nodes`;
}

function openLinkedNode() {
  const linked = document.getElementById(location.hash.slice(1));
  if (!(linked instanceof HTMLDetailsElement)) return;
  if (linked.hidden) {
    text.value = "";
    topic.value = "";
    filter();
  }
  linked.open = true;
  linked.scrollIntoView();
}

for (const button of document.querySelectorAll("button[data-topic]")) {
  button.hidden = false;
  button.addEventListener("click", () => {
    text.value = "";
    topic.value = button.dataset.topic;
    filter();
    document.getElementById("fleet").scrollIntoView();
  });
}
text.addEventListener("input", filter);
topic.addEventListener("change", filter);
window.addEventListener("hashchange", openLinkedNode);
document.getElementById("filters").hidden = false;
filter();
openLinkedNode();
