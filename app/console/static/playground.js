// The playground works without this script. With it, a click keeps your place and marks what changed.
const shelved = (page) =>
  new Map([...page.querySelectorAll("[data-shelf] [data-item]")].map((card) => [
    `${card.closest("[data-shelf]").dataset.shelf}\n${card.dataset.item}`,
    card,
  ]));

document.addEventListener("submit", async (event) => {
  if (event.submitter?.name !== "e") return;
  event.preventDefault();
  const address = `${event.target.action}?${new URLSearchParams(new FormData(event.target, event.submitter))}`;
  const main = document.querySelector("main");
  main.inert = true; // a second click now would be made on the old visit
  const response = await fetch(address).catch(() => null);
  if (!response?.ok || response.redirected) return location.assign(address);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const before = shelved(document);
  for (const [key, card] of shelved(page)) card.classList.toggle("arrived", !before.has(key));
  main.replaceWith(page.querySelector("main"));
  history.replaceState(null, "", address);
});
