const prices = await (await fetch("prices.json")).json();
const [form, basket, summary] = ["form", "ul", "p"].map((name) => document.querySelector(name));
let total = 0;

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const tea = form.tea.value;
  form.reset();
  if (!Object.hasOwn(prices, tea)) {
    summary.textContent = `We have no ${tea} tea.`;
    return;
  }
  total += prices[tea];
  basket.appendChild(document.createElement("li")).textContent = `${tea} tea, $${prices[tea]}`;
  summary.textContent = `Total $${total}, as of ${new Date().toLocaleString()}`;
});
