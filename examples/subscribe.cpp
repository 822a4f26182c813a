// Prints the distance at the middle of each depth image. It needs cppzmq and msgpack-cxx.
//
//   c++ -std=c++17 -DMSGPACK_NO_BOOST subscribe.cpp -lzmq -o subscribe
//   ./subscribe tcp://127.0.0.1:5555
#include <cstdio>
#include <cstring>
#include <map>
#include <msgpack.hpp>
#include <vector>
#include <zmq_addon.hpp>

using Table = std::map<std::string, msgpack::object>;

int main(int argc, char** argv) {
  zmq::context_t context;
  zmq::socket_t socket(context, zmq::socket_type::sub);
  socket.set(zmq::sockopt::rcvhwm, 2);  // So that a slow reader gets fresh frames.
  socket.connect(argc > 1 ? argv[1] : "tcp://127.0.0.1:5555");
  socket.set(zmq::sockopt::subscribe, "depth");
  while (true) {
    std::vector<zmq::message_t> parts;
    if (!zmq::recv_multipart(socket, std::back_inserter(parts))) return 1;
    if (parts.at(0).to_string() != "depth") continue;  // ZeroMQ also matches longer names.
    auto unpacked = msgpack::unpack(parts.at(1).data<char>(), parts.at(1).size());
    auto header = unpacked->as<Table>();
    if (header.at("type").as<std::string>() == "end") return 0;
    auto arrays = header.at("arrays").as<std::vector<Table>>();
    for (size_t index = 0; index < arrays.size(); ++index) {
      if (arrays[index].at("name").as<std::string>() != "depth") continue;
      auto shape = arrays[index].at("shape").as<std::vector<size_t>>();
      const auto& frame = parts.at(2 + index);
      size_t at = (shape.at(0) / 2 * shape.at(1) + shape.at(1) / 2) * sizeof(float);
      if (at + sizeof(float) > frame.size()) return 1;
      float metres;
      std::memcpy(&metres, frame.data<char>() + at, sizeof metres);
      std::printf("%d %.3f\n", header.at("seq").as<int>(), metres);
    }
  }
}
